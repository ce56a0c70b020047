package watermark

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAReaderGetsAWatermarkOnlyOnceItHasPassedItsOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue
		var end, position int64
		for range rapid.IntRange(1, 400).Draw(t, "polls") {
			end += rapid.Int64Range(0, 9).Draw(t, "growth")
			q.Push(end, &Progress{Watermark: end})
			position = min(end, position+rapid.Int64Range(0, 2).Draw(t, "read"))
			if got := q.Advance(position).Watermark; got > position || len(q.ahead) > maxEntries {
				t.Fatalf("at offset %d the reader has the watermark of offset %d, and %d more", position, got, len(q.ahead))
			}
		}
		if got := q.Advance(end).Watermark; got != end {
			t.Fatalf("at the end, %d, the reader has the watermark of offset %d", end, got)
		}
	})
}

func TestAReaderFarBehindGetsWatermarksAllAlongItsBacklog(t *testing.T) {
	const backlog = 10_000
	var q Queue
	for end := range int64(backlog) {
		q.Push(end, &Progress{Watermark: end})
	}
	for position := range int64(backlog) {
		if got := q.Advance(position).Watermark; position-got > backlog/10 {
			t.Fatalf("at offset %d the reader still has the watermark of offset %d", position, got)
		}
	}
}

func TestARecordThatWaitsKeepsItsArrivalHoweverManyFollow(t *testing.T) {
	var a Arrivals
	for end := int64(1); end <= 1000; end++ {
		a.Note(end, Arrival{Stamp: end})
	}
	equal(t, a.Of(0).Stamp, 1)
	for offset := range int64(1000) {
		if stamp := a.Of(offset).Stamp; stamp <= offset {
			t.Fatalf("offset %d is said to have arrived at %d, before it did", offset, stamp)
		}
	}
}

func TestOldestIsTheLeastTimeThatIsLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		times := rapid.SliceOf(rapid.Int64Range(0, 20)).Draw(t, "times")
		var o Oldest
		for offset, time := range times {
			o.Push(int64(offset), time)
		}
		times = append(times, Unbounded)
		for offset := range times {
			if got, want := o.From(int64(offset)), slices.Min(times[offset:]); got != want {
				t.Fatalf("from offset %d the oldest is %d, want %d", offset, got, want)
			}
		}
	})
}
