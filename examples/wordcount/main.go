// Wordcount counts the words of text files through Kafka, exactly once.
//
//	wordcount [-brokers HOST:PORT] [-top N] [FILE...]
//
// It sends the files' lines to a topic, runs the topology, reads the counts back,
// and prints them. With no -brokers it starts an embedded broker, and with no file
// it counts a short text of its own.
//
//	wordcount -serve -brokers HOST:PORT [-state DIR] [FILE...]
//
// As a service it counts the topic wordcount-lines into wordcount-counts until it
// is stopped, after adding any files to that topic. Start two with different
// -state, kill one, and watch the other take over.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

const partitions = 4

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	flags := flag.NewFlagSet("wordcount", flag.ExitOnError)
	brokers := flags.String("brokers", "", "Kafka's `HOST:PORT`; without it, an embedded broker")
	top := flags.Uint("top", 20, "rows to print; 0 prints all")
	service := flags.Bool("serve", false, "keep running as a service")
	state := flags.String("state", "", "the service's state `directory`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *service && *brokers == "" {
		return errors.New("-serve needs -brokers: start a broker with `make kafka`")
	}
	box, err := startSandbox(ctx, *brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	t := newTopics(box.ID())
	if *service {
		t = newTopics("wordcount")
	}
	topology, err := newTopology(t)
	if err != nil {
		return err
	}
	if err := box.CreateTopics(ctx, partitions, t.lines.Name(), t.counts.Name()); err != nil {
		return err
	}
	if !*service || flags.NArg() > 0 {
		if err := send(ctx, box, t, flags.Args(), progress); err != nil {
			return err
		}
	}
	if *service {
		return serve(ctx, topology, *brokers, *state, progress)
	}
	if _, err := runToEnd(ctx, box, topology, progress); err != nil {
		return err
	}
	counts := map[string]int64{}
	if err := box.Read(ctx, t.counts, func(r streams.Record[string, int64]) { counts[r.Key] = r.Value }); err != nil {
		return err
	}
	return printTop(out, counts, *top)
}

// serve is all that a real service needs.
func serve(ctx context.Context, topology *streams.Topology, brokers, state string, log io.Writer) error {
	options := []streams.Option{streams.Brokers(brokers), streams.Logger(newLogger(log, zap.InfoLevel))}
	if state != "" {
		options = append(options, streams.StateDir(state))
	}
	app, err := streams.New("wordcount", topology, options...)
	if err != nil {
		return err
	}
	return app.Run(ctx)
}

func send(ctx context.Context, box *testutil.Sandbox, t topics, files []string, progress io.Writer) error {
	sent := 0
	line := func(text string) error {
		sent++
		return box.Send(ctx, t.lines, streams.Record[string, string]{NullKey: true, Value: text})
	}
	var err error
	if len(files) == 0 {
		err = readLines("the sample", strings.NewReader(sample), line)
	}
	for i := 0; i < len(files) && err == nil; i++ {
		var file *os.File
		file, err = os.Open(files[i])
		if err == nil {
			err = errors.Join(readLines(files[i], file, line), file.Close())
		}
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "sent %d lines to %s\n", sent, t.lines.Name())
	return box.Flush(ctx)
}

func printTop(out io.Writer, counts map[string]int64, top uint) error {
	ranked := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	if top > 0 && top < uint(len(ranked)) {
		ranked = ranked[:top]
	}
	buffered := bufio.NewWriter(out)
	for _, word := range ranked {
		fmt.Fprintf(buffered, "%s\t%d\n", word, counts[word])
	}
	return buffered.Flush()
}
