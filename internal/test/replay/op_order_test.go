package replay

import (
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/replay/batch"
)

// sequencesCase has every pattern and kind of rolling window behind a repartition, over input with ties that is out of order.
func sequencesCase() Case {
	c := smallCase()
	c.Input = series(0, 120, 0, 5)
	for i := range c.Input {
		c.Input[i].Value = c.Input[i].Value * c.Input[i].Value % 101
		c.Input[i].Time -= int64(i%4) * 5
	}
	c.Steps = []batch.Step{{Op: batch.Stream}, {Op: batch.Rekey, In: []int{0}, N: 4}, {Op: batch.Repartition, In: []int{1}}}
	add := func(s batch.Step) {
		s.In = []int{2}
		s.Grace = 16
		c.Steps = append(c.Steps, s)
	}
	add(batch.Step{Op: batch.Rolling, N: 5})
	add(batch.Step{Op: batch.Rolling, Size: 100, Via: batch.ByRank})
	for pattern := range batch.Patterns {
		add(batch.Step{Op: batch.Pattern, N: pattern, Size: 40})
	}
	add(batch.Step{Op: batch.InOrder})
	c.Steps = append(c.Steps, batch.Step{Op: batch.ToTable, In: []int{len(c.Steps) - 1}})
	return c
}

func TestSequencesAgreeWithTheBatchComputation(t *testing.T) {
	c := sequencesCase()
	expected, err := batch.Evaluate(c.Program)
	apptest.Must(t, err)
	for i, out := range expected.Outputs {
		if out.Open != "" || len(out.Records)+len(out.Rows) == 0 {
			t.Errorf("nothing is demanded of step #%d, %v: %s", i, c.Steps[i], out.Open)
		}
	}
	for seed, feed := range []Feed{Live, Backlog, Bursts, Skewed} {
		c.Feed = feed
		c.Seed = uint64(seed)
		d, err := Run(c)
		apptest.Must(t, err)
		if d != nil {
			t.Errorf("%s:\n%s", feed, d.Details())
		}
	}
}

func TestSequencesOnKafka(t *testing.T) {
	c := sequencesCase()
	c.Feed = Backlog
	runOnKafka(t, c)
}
