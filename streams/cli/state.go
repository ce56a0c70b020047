package cli

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams/admin"
)

func (t *tool) state() *cobra.Command {
	return family("state", "Read and change the stores of a savepoint, without connecting",
		t.reading("list", nil, "List the stores", func(cmd *cobra.Command, e *admin.Editor, _ []string) error {
			return t.print(cmd, e.Stores(), func(p *page) { showStores(p, e.Stores()) })
		}),
		t.reading("export", []string{"STORE"}, "Print a store's rows as JSON Lines",
			func(cmd *cobra.Command, e *admin.Editor, args []string) error {
				_, err := e.Export(cmd.OutOrStdout(), args[0])
				return err
			}),
		t.reading("get", []string{"STORE", "KEY"}, "Print a key's row, or each of its windows",
			func(cmd *cobra.Command, e *admin.Editor, args []string) error {
				count, err := e.Export(cmd.OutOrStdout(), args[0], asJSON(args[1]))
				if err == nil && count == 0 {
					return fmt.Errorf("store %q has no row for the key %s", args[0], plain(asJSON(args[1])))
				}
				return err
			}),
		t.changing("put", []string{"STORE", "KEY", "VALUE"}, "Set a key's value, in a new savepoint",
			func(_ *cobra.Command, e *admin.Editor, args []string) (admin.ImportResult, error) {
				return importRow(e, args[0], fmt.Sprintf(`{"key":%s,"value":%s}`, asJSON(args[1]), asJSON(args[2])))
			}),
		t.changing("delete", []string{"STORE", "KEY"}, "Delete a key's row, in a new savepoint",
			func(_ *cobra.Command, e *admin.Editor, args []string) (admin.ImportResult, error) {
				result, err := importRow(e, args[0], fmt.Sprintf(`{"key":%s,"deleted":true}`, asJSON(args[1])))
				if err == nil && result.Deleted == 0 {
					err = fmt.Errorf("store %q has no row for the key %s", args[0], plain(asJSON(args[1])))
				}
				return result, err
			}),
		t.importState())
}

// asJSON takes an argument that is not JSON for a string.
func asJSON(argument string) string {
	if value := jsontext.Value(argument); value.Compact() == nil {
		return string(value)
	}
	quoted, err := jsontext.AppendQuote(nil, argument)
	if err != nil {
		return strconv.Quote(argument) // Not JSON, so it is refused rather than fixed.
	}
	return string(quoted)
}

func importRow(e *admin.Editor, store, line string) (admin.ImportResult, error) {
	result, err := e.Import(strings.NewReader(line), store, admin.ImportOptions{})
	if err != nil {
		return result, errors.New(strings.TrimPrefix(err.Error(), "line 1: "))
	}
	return result, nil
}

func (t *tool) importState() *cobra.Command {
	var options admin.ImportOptions
	cmd := t.changing("import", []string{"STORE", "FILE"},
		"Put and delete the rows in a file of JSON Lines (- for standard input), in a new savepoint", func(
			cmd *cobra.Command, e *admin.Editor, args []string,
		) (result admin.ImportResult, err error) {
			lines := io.NopCloser(cmd.InOrStdin())
			if args[1] != "-" {
				lines, err = os.Open(args[1])
				if err != nil {
					return result, err
				}
			}
			defer lines.Close()
			result, err = e.Import(lines, args[0], options)
			if err != nil {
				err = fmt.Errorf("import %q: %w", args[1], err)
			}
			return result, err
		})
	cmd.Flags().BoolVar(&options.Replace, "replace", false, "delete the rows that the file does not name")
	return cmd
}

// reading returns a command on the savepoint that its first argument names.
func (t *tool) reading(name string, more []string, summary string, do func(*cobra.Command, *admin.Editor, []string) error) *cobra.Command {
	return t.onSavepoint(name, more, summary,
		func(ctx context.Context, cmd *cobra.Command, args []string, options admin.SavepointOptions) error {
			built, err := t.topology(ctx)
			if err != nil {
				return err
			}
			e, err := admin.EditSavepoint(ctx, built, args[0], options)
			if err != nil {
				return err
			}
			return errors.Join(do(cmd, e, args[1:]), e.Close())
		})
}

type changeResult struct {
	admin.ImportResult
	Savepoint *admin.SavepointInfo `json:"savepoint"`
}

// changing is reading, with the result saved as a new savepoint.
func (t *tool) changing(
	name string, more []string, summary string, change func(*cobra.Command, *admin.Editor, []string) (admin.ImportResult, error),
) *cobra.Command {
	var to string
	cmd := t.reading(name, more, summary, func(cmd *cobra.Command, e *admin.Editor, args []string) (err error) {
		var result changeResult
		result.ImportResult, err = change(cmd, e, args)
		if err != nil {
			return err
		}
		result.Savepoint, err = e.Save(to)
		if err != nil {
			return err
		}
		return t.print(cmd, result, func(p *page) {
			p.line("Wrote savepoint %.12s to %q, with %d rows put and %d deleted.", result.Savepoint.Checksum,
				to, result.Put, result.Deleted)
		})
	})
	cmd.Flags().StringVar(&to, "to", "", "the `directory` of the new savepoint")
	_ = cmd.MarkFlagRequired("to")
	return cmd
}
