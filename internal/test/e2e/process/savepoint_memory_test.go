//go:build !race

package process

import (
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

func TestMemoryOfASavepointDoesNotGrowWithTheState(t *testing.T) {
	const records = 100_000 // Three times the budget, in one partition.
	brokers, noise, dir := kafkatest.Brokers(t), newNoise(), filepath.Join(t.TempDir(), "savepoint")
	j := newJob(t, brokers, "latest", 1)
	load(t, brokers, j.In, records, func(i int) (string, []byte) { return key(i), noise.bytes(1000) })
	j.StopAfter = records
	start(t, j).wait()
	j.Budget = smallBudget
	for _, verb := range []string{"create", "restore"} {
		p := startChore(t, j, &chore{Verb: verb, Savepoint: dir})
		p.wait()
		live := p.latest.Load().PeakLive
		t.Logf("%s had at most %d MiB alive", verb, live>>20)
		if live == 0 || live > smallBudget {
			t.Errorf("%s had %d MiB alive, on a budget of %d MiB", verb, live>>20, smallBudget>>20)
		}
	}
}
