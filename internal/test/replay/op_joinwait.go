package replay

import (
	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

func init() {
	define(batch.JoinWait, definition{weight: 3, draw: drawJoinWait, build: buildJoinWait, holdsForTime: true})
}

func drawJoinWait(g *generator, s *batch.Step) {
	s.Join = pick(g.rng, batch.Inner, batch.Left)
	s.Size = g.length()
	if g.delay > 0 || g.oneIn(4) {
		s.Grace = g.delay + pick[int64](g.rng, 1, 40)
	}
}

func buildJoinWait(_ *application, name string, s batch.Step, in []built) built {
	options := []streams.StepOption{streams.JoinWait(millis(s.Size))}
	if s.Grace > 0 {
		options = append(options, streams.JoinGrace(millis(s.Grace)))
	}
	if s.Join == batch.Inner {
		return aStream(in[0].stream.JoinTable(name, in[1].table, batch.Paired, options...))
	}
	return aStream(in[0].stream.LeftJoinTable(name, in[1].table, pairLeft, options...))
}
