package storequery

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
)

// scatterGather is one query on its way to its partitions.
type scatterGather struct {
	shell      Shell
	store      *Store
	request    Request
	partitions []int32
}

// position is a row's place in the order of all partitions together. A key may be in several.
type position struct {
	at        []byte
	partition int32
}

type found struct {
	Row
	partition int32
}

func (f *found) position() position { return position{f.At, f.partition} }

func (g *scatterGather) compare(a, b position) int {
	order := bytes.Compare(a.at, b.at)
	if g.request.Reverse {
		order = -order
	}
	return cmp.Or(order, cmp.Compare(a.partition, b.partition))
}

// maxAsking bounds the requests that one query has in flight.
const maxAsking = 8

// ask gives take the result of each partition, one call at a time, or fails as a whole.
func (g *scatterGather) ask(ctx context.Context, limit int, after *position, take func(partition int32, result Result)) error {
	read := func(ctx context.Context, partition int32) (Result, error) {
		r := g.request
		r.Partition = partition
		r.Limit = limit
		if after != nil {
			r.Resume = &Resume{At: after.at, Past: partition <= after.partition}
		}
		return g.shell.ReadStore(ctx, g.store, &r)
	}
	if len(g.partitions) == 1 {
		result, err := read(ctx, g.partitions[0])
		if err == nil {
			take(g.partitions[0], result)
		}
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	var askers sync.WaitGroup
	var first error
	left := g.partitions
	for range min(maxAsking, len(left)) {
		askers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for len(left) > 0 && first == nil {
				partition := left[0]
				left = left[1:]
				mu.Unlock()
				result, err := read(ctx, partition)
				mu.Lock()
				if err == nil {
					take(partition, result)
				} else if first == nil {
					first = err
					cancel()
				}
			}
		})
	}
	askers.Wait()
	return first
}

// get returns a key's one row, if it has one.
func (g *scatterGather) get(ctx context.Context) (rows []found, err error) {
	var holders []int32
	err = g.ask(ctx, 1, nil, func(partition int32, result Result) {
		if len(result.Rows) > 0 {
			rows = []found{{result.Rows[0], partition}}
			holders = append(holders, partition)
		}
	})
	slices.Sort(holders)
	if err == nil && len(holders) > 1 {
		err = Invalid("partitions %v of store %q each hold a row of the key: read them all as the range from the key to itself",
			holders, g.store.Name)
	}
	return rows, err
}

// maxPasses bounds the work for one page, which may therefore be short.
const maxPasses = 8

// page merges the partitions' rows, from where a cursor points.
func (g *scatterGather) page(ctx context.Context, cursor string) (rows []found, next string, err error) {
	after, err := parseCursor(cursor)
	if err != nil {
		return nil, "", err
	}
	// Hashed keys interleave, so each partition is first asked for little more than its share.
	share, size := g.request.Limit*3/2/len(g.partitions)+8, 0
	for pass := 0; pass < maxPasses && len(rows) < g.request.Limit && size < MaxPageBytes; pass++ {
		room := g.request.Limit - len(rows)
		var more []found
		more, after, err = g.pass(ctx, after, min(share<<pass, room), room, MaxPageBytes-size)
		if err != nil {
			return nil, "", err
		}
		rows = append(rows, more...)
		if after == nil {
			return rows, "", nil
		}
		for i := range more {
			size += more[i].size()
		}
	}
	return rows, after.cursor(), nil
}

// pass returns the rows after a position that fit, and how far they are complete: nil for the end.
func (g *scatterGather) pass(
	ctx context.Context, after *position, limit, roomRows, roomBytes int,
) (rows []found, reached *position, err error) {
	err = g.ask(ctx, limit, after, func(partition int32, result Result) {
		if stop := (position{result.Reached, partition}); result.More && (reached == nil || g.compare(stop, *reached) < 0) {
			reached = &stop
		}
		for _, row := range result.Rows {
			rows = append(rows, found{row, partition})
		}
		slices.SortFunc(rows, func(a, b found) int { return g.compare(a.position(), b.position()) })
		for i, size := 0, 0; i < len(rows); i++ {
			if reached != nil && g.compare(rows[i].position(), *reached) > 0 {
				rows = slices.Delete(rows, i, len(rows)) // Another partition may have rows before these.
			} else if i == roomRows || size >= roomBytes {
				reached = new(rows[i-1].position())
				rows = slices.Delete(rows, i, len(rows))
			} else {
				size += rows[i].size()
			}
		}
	})
	return rows, reached, err
}

// A cursor is unpadded URL-safe base64 of its version ‖ i32 partition ‖ place.
const (
	cursorVersion = 1
	cursorHeader  = 1 + 4
	// maxCursorLength allows for the longest key that a query may name.
	maxCursorLength = 2 * MaxKeyBytes
)

func (p *position) cursor() string {
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint32([]byte{cursorVersion}, uint32(p.partition)), p.at...))
}

func parseCursor(text string) (*position, error) {
	if text == "" {
		return nil, nil
	}
	if len(text) > maxCursorLength {
		return nil, Invalid("the cursor has %d characters, and the limit is %d: a page cannot start after so long a key; "+
			"use another limit", len(text), maxCursorLength)
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(data) < cursorHeader || data[0] != cursorVersion {
		return nil, &InvalidError{fmt.Errorf("%.40q is no cursor: pass the one that came with the last page", text)}
	}
	return &position{at: data[cursorHeader:], partition: int32(binary.BigEndian.Uint32(data[1:]))}, nil
}
