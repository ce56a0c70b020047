package sinks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

type batch = streams.SinkBatch[string, string]

var errDown = serde.Retryable(errors.New("the database is down"))

// contents is all that a backup holds.
type contents struct {
	rows      []string
	positions map[streams.SinkPartition]streams.SinkPosition
	fences    map[streams.SinkPartition]int
}

func (c contents) clone() contents {
	return contents{rows: slices.Clone(c.rows), positions: maps.Clone(c.positions), fences: maps.Clone(c.fences)}
}

// faults are what a test has a database do. before runs ahead of a write, and after once it is stored.
type faults struct {
	down, lenient bool
	before, after func(context.Context, batch) error
}

// database appends each record's value as a row, so that a repeat shows. Unless it is lenient, it refuses values that start with "bad".
type database struct {
	mu sync.Mutex
	contents
	faults  faults
	sizes   []int
	writers int
}

func newDatabase() *database {
	empty := contents{positions: map[streams.SinkPartition]streams.SinkPosition{}, fences: map[streams.SinkPartition]int{}}
	return &database{contents: empty}
}

func (d *database) locked(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
}

func (d *database) set(f faults)       { d.locked(func() { d.faults = f }) }
func (d *database) restore(c contents) { d.locked(func() { d.contents = c.clone() }) }

func (d *database) backup() (c contents) {
	d.locked(func() { c = d.clone() })
	return c
}

func (d *database) stored() []string { return d.backup().rows }

func (d *database) sorted() []string { return slices.Sorted(slices.Values(d.stored())) }

func (d *database) Positions(_ context.Context, application, name string) (map[streams.SinkPartition]streams.SinkPosition, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.faults.down {
		return nil, errDown
	}
	positions := maps.Clone(d.positions)
	maps.DeleteFunc(positions, func(p streams.SinkPartition, _ streams.SinkPosition) bool {
		return p.Application != application || p.Name != name
	})
	return positions, nil
}

func (d *database) Open(_ context.Context, p streams.SinkPartition) (streams.SinkWriter[string, string], streams.SinkPosition, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.faults.down {
		return nil, streams.SinkPosition{}, errDown
	}
	d.fences[p]++
	d.writers++
	return &writer{database: d, partition: p, fence: d.fences[p]}, d.positions[p], nil
}

type writer struct {
	database  *database
	partition streams.SinkPartition
	fence     int
}

func (w *writer) Close() { w.database.locked(func() { w.database.writers-- }) }

func (w *writer) Write(ctx context.Context, b batch) error {
	var f faults
	w.database.locked(func() { f = w.database.faults })
	if f.before != nil {
		if err := f.before(ctx, b); err != nil {
			return err
		}
	}
	if err := w.store(b); err != nil || f.after == nil {
		return err
	}
	return f.after(ctx, b)
}

func (w *writer) store(b batch) error {
	d := w.database
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.faults.down:
		return errDown
	case d.fences[w.partition] != w.fence || d.positions[w.partition].Offset != b.From:
		return serde.Retryable(errors.New("fenced"))
	case len(b.Offsets) != len(b.Records) || len(b.Next.Checkpoint) > 64<<10 || b.Next.Offset < b.From,
		len(b.Offsets) > 0 && (b.Offsets[0] < b.From || b.Offsets[len(b.Offsets)-1] >= b.Next.Offset):
		return fmt.Errorf("the batch breaks the contract: %+v", b)
	}
	var rows []string
	for _, r := range b.Records {
		if strings.HasPrefix(r.Value, "bad") && !d.faults.lenient {
			return streams.Refused(fmt.Errorf("a constraint forbids %q", r.Value))
		}
		rows = append(rows, r.Value)
	}
	d.rows = append(d.rows, rows...)
	d.positions[w.partition] = b.Next
	if len(rows) > 0 {
		d.sizes = append(d.sizes, len(rows))
	}
	return nil
}

// numbered returns distinct values, in sorted order.
func numbered(prefix string, count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprintf("%s%04d", prefix, i))
	}
	return values
}
