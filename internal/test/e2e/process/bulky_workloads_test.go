package process

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/streams"
)

const (
	windowBytes = 5_000
	wideBytes   = 500_000
	rowBytes    = 2_000
)

// padded returns a value of so many bytes that starts with a label. It compresses well, which spares the broker.
func padded(label string, size int) string { return label + strings.Repeat(".", size-len(label)) }

// joinedBytes is the size of a table join's rows. Pebble copies each several times, so a small budget gets smaller ones.
func (j job) joinedBytes() int { return min(wideBytes, j.Budget/256) }

// addBulkyWorkload adds a workload whose results are large, or many at once.
func (j job) addBulkyWorkload(b *streams.Builder, in streams.Stream[string, string]) {
	out := text(j.Out)
	concat := func(left, right string) string { return left + right }
	switch j.Workload {
	case "finals":
		in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Reduce("windows", concat, streams.FinalResults()).
			Map(func(w streams.Windowed[string], value string) (string, string) { return w.Key, value }).To(out)
	case "suppress":
		in.ToTable("rows").Suppress("held", time.Hour, streams.MaxHeld(1_000_000)).ToStream().To(out)
	case "lookup":
		in.JoinTable("lookup", b.Table("rows", text(j.Other)), concat).To(out)
	case "tables":
		in.ToTable("left").Join("joined", b.Table("right", text(j.Other)), func(left, right string) string {
			return padded(left+right, j.joinedBytes())
		}).ToStream().To(out)
	case "foreign":
		in.ToTable("left").JoinForeign("joined", b.Table("right", text(j.Other)), func(_, _ string) (string, bool) { return "hot", true },
			concat).ToStream().To(out)
	case "interval":
		in.JoinTable("lookup", b.Table("rows", text(j.Other)), func(_, row string) string { return strings.TrimRight(row, ".") }).To(out)
	case "async":
		in.MapValuesAsync("calls", func(_ context.Context, _, value string) (string, error) {
			return padded(value, wideBytes), nil
		}).To(out)
	case "pairs":
		in.Join("pairs", b.Stream(text(j.Other)), streams.JoinWithin(time.Hour), concat).To(out)
	case "flatmap":
		in.FlatMapValues(func(value string) []string { return slices.Repeat([]string{value}, j.Results) }).To(out)
	}
}
