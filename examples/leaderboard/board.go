package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// board is the last update of each result. A day is its start, in Unix seconds.
type board struct {
	leaders      map[int64]busiest
	destinations map[originDay]int64
}

type originDay struct {
	origin string
	day    int64
}

func readBoard(ctx context.Context, box *testutil.Sandbox, t topics) (board, error) {
	b := board{leaders: map[int64]busiest{}, destinations: map[originDay]int64{}}
	err := box.Read(ctx, t.leaders, func(r streams.Record[streams.Windowed[string], busiest]) {
		b.leaders[r.Key.Start.Unix()] = r.Value
	})
	if err != nil {
		return b, err
	}
	return b, box.Read(ctx, t.destinations, func(r streams.Record[streams.Windowed[string], int64]) {
		b.destinations[originDay{r.Key.Key, r.Key.Start.Unix()}] = r.Value
	})
}

func (b board) print(out io.Writer, zone *time.Location) error {
	buffered := bufio.NewWriter(out)
	for _, day := range slices.Sorted(maps.Keys(b.leaders)) {
		date := time.Unix(day, 0).In(zone).Format(time.DateOnly)
		for i, origin := range b.leaders[day] {
			fmt.Fprintf(buffered, "%s\t%d\t%s\t%d\t%d\n", date, i+1, origin.Key, origin.Value, b.destinations[originDay{origin.Key, day}])
		}
	}
	return buffered.Flush()
}
