// Package cli gives an application a command line: to run it, and to look after it
// with package admin. The commands live in the application's own binary, so they
// know its topology.
//
//	func main() { os.Exit(cli.Main("wordcount", topology)) }
//
// Use [MainFunc] and [Flags] if the topology depends on flags of your own.
//
// Each setting is a flag and an environment variable: --state-dir is also
// MILLRACE_STATE_DIR. A flag wins over the environment, and both over
// [AppOptions]. Give SASL in only one of the two places.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// Main runs the command that the process's arguments name, and returns the exit
// status: 0, or 1 after printing an error.
func Main(id string, topology *streams.Topology, options ...Option) int {
	return exitStatus(Command(id, topology, options...))
}

// MainFunc is [Main] for a topology that is built after the flags and the environment have been read, so that it can
// depend on those of [Flags]. A command calls build once, and only if it needs the topology: help does not. An error from
// build fails the command. Its context ends when the command does.
func MainFunc(id string, build func(context.Context) (*streams.Topology, error), options ...Option) int {
	return exitStatus(CommandFunc(id, build, options...))
}

func exitStatus(cmd *cobra.Command) int {
	if cmd.Execute() != nil {
		return 1
	}
	return 0
}

// Command returns the command tree, to execute, extend or add to another.
//
// SIGINT or SIGTERM ends a command in good order, and a second ends the process.
func Command(id string, topology *streams.Topology, options ...Option) *cobra.Command {
	return CommandFunc(id, func(context.Context) (*streams.Topology, error) { return topology, nil }, options...)
}

// CommandFunc is [Command] for a topology that is built as in [MainFunc].
func CommandFunc(id string, build func(context.Context) (*streams.Topology, error), options ...Option) *cobra.Command {
	t := &tool{build: build}
	for _, option := range options {
		if option.apply != nil {
			option.apply(t)
		}
	}
	root := &cobra.Command{
		Use: id, Short: "Run and look after this stream processing application", SilenceUsage: true,
		Long: "Run and look after this stream processing application.\n\n" +
			"Each flag below is also an environment variable: --state-dir is " + envName("state-dir") + ".\n" +
			"The SASL password comes from --sasl-secret-file or " + secretEnv + ".",
	}
	t.settings = newSettings(id)
	root.PersistentFlags().AddFlagSet(t.settings.flags)
	root.SetHelpFunc(t.helpWithDefaults(root.HelpFunc()))
	root.AddCommand(t.run(), t.describe(), t.status(), t.topics(), t.check(), t.reset(),
		t.savepoint(), t.state(), t.dlq(), t.limit(), t.takeover(), t.cutover(), t.snapshot(), t.postgres())
	t.addOwnFlags(root)
	return root
}

// tool is what the commands share.
type tool struct {
	build     func(context.Context) (*streams.Topology, error)
	ownFlags  []*flag.FlagSet
	options   []streams.Option
	settings  *settings
	beforeRun []func(context.Context, *streams.App) error
	server    server
	// openURL is nil unless the program has given [Buckets].
	openURL func(context.Context, string) (*streams.Bucket, error)
}

// topology builds the topology. The settings must have been read.
func (t *tool) topology(ctx context.Context) (*streams.Topology, error) {
	if t.build == nil {
		return nil, errors.New("the command line has no topology: give MainFunc or CommandFunc a function that builds it")
	}
	return t.build(ctx)
}

// command returns a subcommand that works on the application.
func (t *tool) command(name, summary string, do func(context.Context, *cobra.Command, *streams.App) error) *cobra.Command {
	return &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		options, err := t.settings.options(cmd.ErrOrStderr(), name == "run", t.options)
		if err != nil {
			return err
		}
		snapshots, err := t.snapshotsOption(cmd.Context())
		if err != nil {
			return err
		}
		ctx, stop := untilSignal(cmd)
		defer stop()
		built, err := t.topology(ctx)
		if err != nil {
			return err
		}
		app, err := streams.New(t.settings.id, built, append(options, snapshots)...)
		if err != nil {
			return err
		}
		if err := t.settings.checkGuarantee(app); err != nil {
			return err
		}
		return do(ctx, cmd, app)
	}}
}

// untilSignal returns a context that the first signal ends. The second ends the process.
func untilSignal(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// offline returns a subcommand that works on a savepoint, and needs no broker.
func (t *tool) offline(
	name string, arguments []string, summary string, do func(context.Context, *cobra.Command, []string, admin.SavepointOptions) error,
) *cobra.Command {
	return &cobra.Command{Use: name + " " + strings.Join(arguments, " "), Short: summary,
		Args: named(arguments...), RunE: func(cmd *cobra.Command, args []string) error {
			if err := t.settings.readEnvironment(); err != nil {
				return err
			}
			ctx, stop := untilSignal(cmd)
			defer stop()
			bars := newBars(cmd.ErrOrStderr(), t.settings.json)
			defer bars.end()
			return do(ctx, cmd, args, admin.SavepointOptions{Progress: bars.draw})
		}}
}

// named takes exactly the named arguments.
func named(arguments ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != len(arguments) {
			return fmt.Errorf("%s was given %d arguments: give %s", cmd.CommandPath(), len(args), strings.Join(arguments, " "))
		}
		return nil
	}
}

func (t *tool) describe() *cobra.Command {
	var mermaid bool
	cmd := &cobra.Command{Use: "describe", Short: "Print the topology, without connecting",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			if err := t.settings.readEnvironment(); err != nil {
				return err
			}
			ctx, stop := untilSignal(cmd)
			defer stop()
			built, err := t.topology(ctx)
			if err != nil {
				return err
			}
			if err := (*topology.Handle)(built).Check(); err != nil {
				return err
			}
			text := built.Describe()
			if mermaid {
				text = built.DescribeMermaid()
			}
			return t.print(cmd, map[string]string{"topology": text}, func(p *page) { p.WriteString(text) })
		}}
	cmd.Flags().BoolVar(&mermaid, "mermaid", false, "print a Mermaid flowchart")
	return cmd
}
