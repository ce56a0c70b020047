package cli

import (
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Flags adds the program's own flags to every command, for [MainFunc] to build the topology from. Declare them first, and do not
// parse the set. They take two dashes, and each is also an environment variable: --registry-url is MILLRACE_REGISTRY_URL.
// If one has the name of a flag of this package, every command fails and says so.
func Flags(flags *flag.FlagSet) Option {
	return Option{func(t *tool) {
		if flags != nil {
			t.ownFlags = append(t.ownFlags, flags)
		}
	}}
}

// addOwnFlags gives the program's flags to a whole tree of commands.
func (t *tool) addOwnFlags(root *cobra.Command) {
	for _, set := range t.ownFlags {
		set.VisitAll(func(own *flag.Flag) {
			if own.Name == "help" || hasFlag(root, own.Name) {
				t.settings.mistake = errors.Join(t.settings.mistake,
					fmt.Errorf("the program's flag --%s has a name that the command line uses already: rename it", own.Name))
				return
			}
			converted := pflag.PFlagFromGoFlag(own)
			converted.Shorthand = "" // A name of one letter would be a short form too, and -h is taken.
			t.settings.flags.AddFlag(converted)
			root.PersistentFlags().AddFlag(converted)
		})
	}
	if mistake := t.settings.mistake; mistake != nil {
		// Or whoever gives such a flag would be told only that it is unknown.
		root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return errors.Join(err, mistake) })
	}
}

// hasFlag reports whether a command or any beneath it has a flag.
func hasFlag(cmd *cobra.Command, name string) bool {
	return cmd.Flags().Lookup(name) != nil || cmd.PersistentFlags().Lookup(name) != nil ||
		slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return hasFlag(sub, name) })
}
