package cli

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// letter is a line of JSON. Bytes are in base64, and left out if they are null.
type letter struct {
	Place   admin.Offset `json:"place"`
	Origin  admin.Offset `json:"origin,omitzero"`
	Key     []byte       `json:"key,omitzero"`
	Value   []byte       `json:"value,omitzero"`
	Time    string       `json:"time"`
	Headers []header     `json:"headers"`
	Error   string       `json:"error"`
	Trace   string       `json:"trace"`
}

type header struct {
	Key   string `json:"key"`
	Value []byte `json:"value,omitzero"`
}

func (t *tool) dlq() *cobra.Command {
	var limit uint
	list := t.command("list", "Print the dead letters; with --json, whole and one a line",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			var count uint
			for l, err := range admin.DeadLetters(ctx, app) {
				if err != nil {
					return err
				}
				count++
				if limit > 0 && count > limit {
					cmd.PrintErrln("There are more: raise --limit, or give 0 for all.")
					break
				}
				if err := t.printLetter(cmd.OutOrStdout(), l); err != nil {
					return err
				}
			}
			if count == 0 {
				cmd.PrintErrln("There are no dead letters.")
			}
			return nil
		})
	list.Flags().UintVar(&limit, "limit", 100, "the most letters to print, or 0 for all")
	dlq := &cobra.Command{
		Use:   "dlq",
		Short: "Look at dead letters, and feed them back",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	dlq.AddCommand(list, t.redrive(), t.cancelRedrive())
	return dlq
}

func (t *tool) printLetter(to io.Writer, l admin.DeadLetter) error {
	if !t.settings.json {
		return write(to, func(p *page) {
			p.line("%s, from %s", placeText(l.Place), placeText(l.Origin))
			p.row("key", bytesText(l.Key))
			p.row("value", bytesText(l.Value))
			p.row("error", l.Error)
		})
	}
	line := letter{Place: l.Place, Origin: l.Origin, Key: l.Key, Value: l.Value, Time: l.Time.UTC().
		Format(time.RFC3339Nano), Error: l.Error, Trace: l.Trace}
	for _, h := range l.Headers {
		line.Headers = append(line.Headers, header(h))
	}
	data, err := json.Marshal(line, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = to.Write(append(data, '\n'))
	}
	return err
}

func placeText(o admin.Offset) string {
	if o.Topic == "" {
		return "an unknown place"
	}
	return fmt.Sprintf("%s:%d=%d", o.Topic, o.Partition, o.Offset)
}

const shownBytes = 200

func bytesText(data []byte) string {
	switch {
	case data == nil:
		return "null"
	case len(data) > shownBytes:
		return fmt.Sprintf("%q and %d more bytes", data[:shownBytes], len(data)-shownBytes)
	default:
		return fmt.Sprintf("%q", data)
	}
}
