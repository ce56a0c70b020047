// Sessions gathers made-up clicks into visits: a user's clicks that are at most half
// an hour apart. It prints each visit once, when it is over.
//
//	sessions [-brokers HOST:PORT]
//
// With no -brokers it starts an embedded broker.
package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/millrace/millrace/streams"
)

const partitions = 4

type (
	click = streams.Record[string, string]
	visit = streams.Record[streams.Windowed[string], int64]
)

func clickAt(hour, minute int, user, page string) click {
	return click{Key: user, Value: page, Time: time.Date(2024, time.March, 14, hour, minute, 0, 0, time.UTC)}
}

var sample = []click{
	clickAt(9, 0, "user-1", "/"),
	clickAt(9, 5, "user-2", "/flour"),
	clickAt(9, 10, "user-2", "/basket"),
	clickAt(9, 50, "user-1", "/basket"),
	clickAt(9, 25, "user-1", "/oats"), // It arrives out of order, and joins two visits into one.
	clickAt(13, 0, "user-2", "/orders"),
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	brokers, err := parseBrokers(args)
	if err != nil {
		return err
	}
	box, err := startSandbox(ctx, brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	t := newTopics(box.ID())
	topology, err := newTopology(t)
	if err != nil {
		return err
	}
	if err := box.CreateTopics(ctx, partitions, t.clicks.Name(), t.visits.Name()); err != nil {
		return err
	}
	if err := box.Send(ctx, t.clicks, sample...); err != nil {
		return err
	}
	if _, err := runToEnd(ctx, box, topology, progress); err != nil {
		return err
	}
	var visits []visit
	if err := box.Read(ctx, t.visits, func(v visit) { visits = append(visits, v) }); err != nil {
		return err
	}
	_, err = io.WriteString(out, describe(visits))
	return err
}

func describe(visits []visit) (lines string) {
	slices.SortFunc(visits, func(a, b visit) int { return a.Key.Start.Compare(b.Key.Start) })
	for _, v := range visits {
		lines += fmt.Sprintf("%s\t%s\t%s\t%d\n", v.Key.Key, v.Key.Start.Format("15:04"), v.Key.End.Format("15:04"), v.Value)
	}
	return lines
}
