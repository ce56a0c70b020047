package replay

import (
	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

func init() {
	defineOrdered(batch.InOrder, func(*generator, *batch.Step) {},
		func(_ string, _ batch.Step, in ordered) stream { return in.Records })
	defineOrdered(batch.Rolling, func(g *generator, s *batch.Step) {
		s.N = pick[int64](g.rng, 0, 0, 1, 3, 20)
		if s.N == 0 || g.oneIn(2) {
			s.Size = g.length()
		}
	}, rollingChecksum)
	defineOrdered(batch.Pattern, func(g *generator, s *batch.Step) {
		s.N = g.rng.Int64N(batch.Patterns)
		s.Size = g.length()
	}, findPattern)
}

type ordered = streams.Ordered[string, int64]

// defineOrdered adds an operator that reads a sort of its own.
func defineOrdered(op batch.Op, draw func(*generator, *batch.Step), then func(name string, s batch.Step, in ordered) stream) {
	define(op, definition{
		weight: 2, holdsForTime: true,
		draw: func(g *generator, s *batch.Step) {
			s.Grace = g.grace()
			s.Via = pick(g.rng, "", batch.ByRank)
			draw(g, s)
		},
		build: func(_ *application, name string, s batch.Step, in []built) built {
			var options []streams.StepOption
			if s.Via == batch.ByRank {
				options = append(options, streams.TieBreaker(func(value int64) int64 { return -value }))
			}
			return aStream(then(name+"-"+string(op), s, in[0].stream.InOrder(name, millis(s.Grace), options...)))
		},
	})
}

// rollingChecksum keeps two numbers in an accumulator: a checksum, and the factor by which its values multiply an earlier one.
func rollingChecksum(name string, s batch.Step, in ordered) stream {
	const modulus = batch.ChecksumModulus
	window := streams.LastRecords(int(s.N))
	if s.N == 0 {
		window = streams.LastSpan(millis(s.Size))
	} else if s.Size > 0 {
		window = window.Within(millis(s.Size))
	}
	of := func(_ string, value int64) int64 { return batch.ChecksumBase*modulus + value%modulus }
	merge := func(earlier, later int64) int64 {
		factor := (earlier / modulus) * (later / modulus) % modulus
		checksum := ((earlier%modulus)*(later/modulus) + later%modulus) % modulus
		return factor*modulus + checksum
	}
	return in.Rolling(window).Aggregate(name, of, merge).MapValues(func(acc int64) int64 { return acc % modulus })
}

func findPattern(name string, s batch.Step, in ordered) stream {
	starts := func(value int64) bool { return batch.Class(value) == 0 }
	ends := func(value int64) bool { return batch.Class(value) == 1 }
	pattern := map[int64]streams.Pattern[int64]{
		batch.TwoThenOne:            streams.NewPattern("two", func(v int64) bool { return !ends(v) }).RepeatInARow(2, 2).Next("end", ends),
		batch.FollowedBy:            streams.NewPattern("start", starts).Eventually("end", ends),
		batch.FollowedByOverlapping: streams.NewPattern("start", starts).Eventually("end", ends).Overlapping(),
		batch.NotFollowedBy:         streams.NewPattern("start", starts).Without(ends),
	}[s.N]
	checksum := func(m streams.Match[int64]) int64 {
		var values []int64
		for _, r := range m.Records {
			values = append(values, r.Value)
		}
		return batch.Checksum(values)
	}
	// The batch computation has no cap.
	found := streams.FindPattern(in, name, pattern.Within(millis(s.Size)), streams.MaxPartialMatches(10_000))
	results := found.Complete.MapValues(checksum).Merge(found.TimedOut.MapValues(checksum).MapValues(batch.Mapped))
	return results.Filter(func(key string, _ int64) bool { return !isSentinel(key) }).
		Merge(in.Records.Filter(func(key string, _ int64) bool { return isSentinel(key) }))
}
