package meta

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/topology"
)

func TestVersionOneOfSinksAndOfALiveSavepointsOrdersOpens(t *testing.T) {
	fixture, err := os.ReadFile("testdata/operations-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	var control Control
	var steps []Step
	var modes []orders.Mode
	record := Empty()
	for line := range strings.Lines(string(fixture)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if err := errors.Join(control.apply(key, []byte(value)), record.apply(key, []byte(value))); err != nil {
			t.Fatal(key, err)
		}
		if control.Order != nil {
			steps = append(steps, control.Order.Step)
			modes = append(modes, control.Order.ForTasks().Mode)
		}
	}
	got := []any{record.Repartitions["rows-sink"].Kind, record.Sinks, control.ShadowBarred, steps, modes, control.VerdictOn("A")}
	want := []any{
		SinkKind,
		map[string]RestoredSink{
			"rows-sink": {TopicID: "NEW", Origin: topology.SinkOrigin{Application: "shop", TopicID: "OLD", Offsets: []int64{3, 0}}},
		},
		true,
		[]Step{Prepare, Hold, Halt},
		[]orders.Mode{orders.Run, orders.HoldInput, orders.Hold},
		&Verdict{ID: "A", Purpose: ForSavepoint, Outcome: Released, Reason: "the lease ran out", At: 1767225600250},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}
