package replay

import (
	"slices"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// maxShrinkRuns bounds the work on one failure.
const maxShrinkRuns = 600

// shrinker holds the smallest case so far that fails.
type shrinker struct {
	best  Case
	fails func(Case) bool
	runs  int
}

// Shrink returns a case that fails as well, with as few steps, records, partitions and faults as it can find.
func Shrink(c Case, fails func(Case) bool) Case {
	s := &shrinker{best: c, fails: fails}
	for progress := true; progress; {
		before := s.best.String()
		s.dropSteps()
		s.simplifySettings()
		s.dropRecords()
		s.simplifySteps()
		progress = s.best.String() != before
	}
	return s.best
}

// try keeps a case if it fails. A smaller case takes other turns, so a shuffled one gets a second seed.
func (s *shrinker) try(c Case) bool {
	for range 2 {
		if s.runs >= maxShrinkRuns {
			return false
		}
		s.runs++
		if s.fails(c) {
			s.best = c
			return true
		}
		if !c.Shuffle && !c.Restarts {
			return false
		}
		c.Seed++
	}
	return false
}

// dropSteps tries to end the program at each step, and then to have each step's readers read one of its inputs.
func (s *shrinker) dropSteps() {
	for last := range len(s.best.Steps) {
		if cut := upTo(s.best.Program, last); len(cut.Steps) < len(s.best.Steps) && s.try(Case{cut, s.best.Settings}) {
			break
		}
	}
	for skipped := 0; skipped < len(s.best.Steps)-1; skipped++ {
		for _, input := range s.best.Steps[skipped].In {
			p := redirected(s.best.Program, func(from int) int {
				if from == skipped {
					return input
				}
				return from
			})
			if s.try(Case{upTo(p, len(p.Steps)-1), s.best.Settings}) {
				skipped = -1
				break
			}
		}
	}
}

// redirected returns a program whose steps read other steps.
func redirected(p batch.Program, to func(from int) int) batch.Program {
	p.Steps = slices.Clone(p.Steps)
	for i, step := range p.Steps {
		p.Steps[i].In = nil
		for _, from := range step.In {
			p.Steps[i].In = append(p.Steps[i].In, to(from))
		}
	}
	return p
}

// upTo returns the part of a program that a step depends on.
func upTo(p batch.Program, last int) batch.Program {
	needed := map[int]bool{last: true}
	for i := last; i >= 0; i-- {
		for _, from := range p.Steps[i].In {
			needed[from] = needed[from] || needed[i]
		}
	}
	var part batch.Program
	index := map[int]int{}
	for i, step := range p.Steps {
		if needed[i] {
			index[i] = len(part.Steps)
			part.Steps = append(part.Steps, step)
		}
	}
	for _, in := range p.Input {
		if needed[in.Source] {
			part.Input = append(part.Input, batch.Input{Source: index[in.Source], Record: in.Record})
		}
	}
	return redirected(part, func(from int) int { return index[from] })
}

func (s *shrinker) simplifySettings() {
	for _, simplify := range []func(*Settings){
		func(s *Settings) { s.Restarts = false },
		func(s *Settings) { s.Commits = false },
		func(s *Settings) { s.Pauses = false },
		func(s *Settings) { s.OnDisk = false },
		func(s *Settings) { s.Shuffle = false },
		func(s *Settings) { s.CommitEvery = 1 },
		func(s *Settings) { s.Ending = EveryKey },
		func(s *Settings) { s.Feed = Live },
		func(s *Settings) { s.Partitions = 1 },
		func(s *Settings) { s.Partitions = min(s.Partitions, 2) },
		func(s *Settings) { s.Partitions = min(s.Partitions, 3) },
	} {
		c := s.best
		simplify(&c.Settings)
		if c.Settings != s.best.Settings {
			s.try(c)
		}
	}
}

// dropRecords tries to leave out ever shorter runs of the input.
func (s *shrinker) dropRecords() {
	for size := (len(s.best.Input) + 1) / 2; size > 0; size /= 2 {
		for start := 0; start < len(s.best.Input); {
			c := s.best
			c.Input = slices.Concat(c.Input[:start], c.Input[min(start+size, len(c.Input)):])
			if !s.try(c) {
				start += size
			}
		}
	}
}

func (s *shrinker) simplifySteps() {
	for i := range s.best.Steps {
		for _, simplify := range []func(*batch.Step){
			func(s *batch.Step) { s.Name = "" },
			func(s *batch.Step) { s.TTL = 0 },
			func(s *batch.Step) { s.History = 0 },
			func(s *batch.Step) { s.Grace = 0 },
			func(s *batch.Step) { s.Combine = false },
			func(s *batch.Step) { s.Final = false },
			func(s *batch.Step) { s.Every = false },
			func(s *batch.Step) { s.In = s.In[:min(1, len(s.In))] },
		} {
			c := s.best
			c.Steps = slices.Clone(c.Steps)
			simplify(&c.Steps[i])
			if c.Steps[i].String() != s.best.Steps[i].String() {
				s.try(c)
			}
		}
	}
}
