package replay

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/replay/batch"
)

func TestRandomTopologiesAgreeWithTheBatchComputation(t *testing.T) {
	wantNoDifferences(t, Config{Topologies: 60, Cases: 4})
}

// The harness leaves the operator out if it does not find the method, as in the first release.
func TestDeclaredShiftsAreAmongTheOperators(t *testing.T) {
	if !supported(batch.Jitter) {
		t.Error("Stream.WithTimeShift does not have the signature of shiftDeclarer")
	}
}

func TestRandomTopologiesOnKafka(t *testing.T) {
	topologies := 2
	if kafkatest.Real() {
		topologies = 12
	}
	for number := 1; number <= topologies; number++ {
		cases, _ := generated(t, number, 2)
		for _, c := range cases {
			t.Run(fmt.Sprint(number, "-", c.Feed), func(t *testing.T) { runOnKafka(t, c) })
		}
	}
}
