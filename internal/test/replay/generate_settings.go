package replay

import "github.com/millrace/millrace/internal/test/replay/batch"

func (g *generator) oneIn(n int) bool { return g.rng.IntN(n) == 0 }

// length draws the size of a window or a wait.
func (g *generator) length() int64 { return pick[int64](g.rng, 10, 20, 50, 100, 200, 400) }

// grace draws a grace period, most often the least that the input's disorder allows.
func (g *generator) grace() int64 {
	if g.delay == 0 {
		return pick[int64](g.rng, 0, 0, 0, 30)
	}
	return g.delay + pick[int64](g.rng, 1, 1, 40)
}

func (g *generator) fold() batch.Fold { return pick(g.rng, batch.Count, batch.Reduce, batch.Sum) }

// settings draws a step of a kind.
func (g *generator) settings(op batch.Op, in []int) batch.Step {
	s := batch.Step{Op: op, In: in}
	if d, defined := definitions[op]; defined {
		d.draw(g, &s)
		return s
	}
	switch op {
	case batch.Table, batch.ToTable:
		g.tableSettings(&s)
	case batch.Materialize:
		s.History = g.historyOf(in[0])
		s.Every = s.History == 0 && g.oneIn(2)
	case batch.Filter:
		s.N = pick[int64](g.rng, 2, 3, 5)
	case batch.Branch:
		s.N = g.rng.Int64N(2)
	case batch.Rekey:
		s.N = pick(g.rng, 0, 0, 1, 3, g.keys, g.keys)
		s.Via = pick(g.rng, rekeyOperators...)
	case batch.Repartition:
		s.N = pick(g.rng, 0, 0, 1+g.rng.Int64N(maxPartitions))
	case batch.Shift:
		s.Size = pick[int64](g.rng, -5000, -300, -7, 7, 300, 5000)
	case batch.Jitter:
		s.Size = pick[int64](g.rng, -5000, -300, -20, 0, 300)
		s.After = pick[int64](g.rng, 7, 40, 300)
	case batch.Deduplicate:
		s.N = pick[int64](g.rng, 1, 2, 5)
		s.Size = g.length() + g.delay
	case batch.Timers:
		s.Size = g.length()
		s.Grace = g.grace()
	case batch.Suppress:
		s.Size = g.length()
	case batch.Aggregate:
		g.aggregateSettings(&s)
	case batch.Regroup:
		s.N = pick(g.rng, 0, 1, 3, g.keys)
		s.Fold = g.fold()
		s.Every = g.oneIn(2)
	case batch.JoinStreams, batch.JoinTable, batch.JoinGlobal, batch.JoinTables, batch.JoinForeign:
		g.joinSettings(&s)
	}
	return s
}

// historyOf returns the history of the table that a step gives.
func (g *generator) historyOf(step int) int64 {
	s := g.steps[step]
	if s.Op == batch.Filter || s.Op == batch.MapValues {
		return g.historyOf(s.In[0])
	}
	return s.History
}

func (g *generator) tableSettings(s *batch.Step) {
	switch g.rng.IntN(8) {
	case 0, 1, 2:
		s.History = pick(g.rng, batch.Forever, batch.Forever, batch.Forever, g.delay+50)
		return
	case 3:
		s.TTL = g.length()
	}
	s.Every = g.oneIn(2)
}

func (g *generator) aggregateSettings(s *batch.Step) {
	s.Fold = g.fold()
	s.Window = pick(g.rng, "", "", batch.Tumbling, batch.Tumbling, batch.Hopping, batch.Sliding, batch.Session)
	if s.Window == "" {
		s.Every = g.oneIn(2)
		s.Combine = len(s.In) == 1 && g.oneIn(3)
		if !s.Combine && g.oneIn(3) {
			s.TTL = g.length()
		}
		return
	}
	s.Size = g.length()
	s.Grace = g.grace()
	s.Final = !g.oneIn(3)
	s.Every = !s.Final && g.oneIn(2)
	if s.Window == batch.Hopping {
		s.After = s.Size * pick[int64](g.rng, 3, 5) / 10
	}
}

func (g *generator) joinSettings(s *batch.Step) {
	s.Join = pick(g.rng, batch.Inner, batch.Left)
	if s.Op == batch.JoinStreams || s.Op == batch.JoinTables {
		s.Join = pick(g.rng, batch.Inner, batch.Left, batch.Outer)
	}
	switch s.Op {
	case batch.JoinStreams:
		s.Size = pick(g.rng, 0, g.length())
		s.After = pick(g.rng, 0, s.Size, g.length())
		s.Grace = g.grace()
	case batch.JoinTable:
		if g.historyOf(s.In[1]) > 0 && g.oneIn(2) {
			s.Grace = g.delay + pick[int64](g.rng, 1, 40)
		}
	case batch.JoinGlobal:
		s.N = g.keys
	case batch.JoinForeign:
		s.N = pick(g.rng, 2, g.keys, g.keys)
		s.Every = g.oneIn(2)
	case batch.JoinTables:
		s.Every = g.oneIn(2)
	}
}
