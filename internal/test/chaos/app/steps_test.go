package app

import (
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/test/chaos/audit"
	"github.com/millrace/millrace/internal/test/replay/batch"
)

func everything() Mode { return Mode{Families: Families(), Partitions: 3} }

// A new operator fails this until it is in a family, or is listed as having no state.
func TestEveryStatefulOperatorIsThere(t *testing.T) {
	stateless := []batch.Op{batch.MapValues, batch.FlatMapValues, batch.Merge, batch.Jitter, batch.ToStream}
	steps := newPlan(everything()).steps
	for _, op := range batch.Ops() {
		if !slices.Contains(stateless, op) && !slices.ContainsFunc(steps, func(s batch.Step) bool { return s.Op == op }) {
			t.Errorf("no family has %s: add its step in steps.go", op)
		}
	}
	for variant, has := range map[string]func(batch.Step) bool{
		"tumbling windows":  func(s batch.Step) bool { return s.Window == batch.Tumbling },
		"hopping windows":   func(s batch.Step) bool { return s.Window == batch.Hopping },
		"sliding windows":   func(s batch.Step) bool { return s.Window == batch.Sliding },
		"sessions":          func(s batch.Step) bool { return s.Window == batch.Session },
		"a cogroup":         func(s batch.Step) bool { return s.Op == batch.Aggregate && len(s.In) == 2 },
		"a combiner":        func(s batch.Step) bool { return s.Combine },
		"a TTL":             func(s batch.Step) bool { return s.TTL > 0 },
		"a versioned table": func(s batch.Step) bool { return s.History > 0 },
		"a join's grace":    func(s batch.Step) bool { return s.Op == batch.JoinTable && s.Grace > 0 },
		"an outer join":     func(s batch.Step) bool { return s.Op == batch.JoinStreams && s.Join == batch.Outer },
	} {
		if !slices.ContainsFunc(steps, has) {
			t.Errorf("no family has %s", variant)
		}
	}
}

// A step of which the batch computation demands nothing would pass whatever the faults did.
func TestEveryStepHasResultsThatAreDemanded(t *testing.T) {
	subject := everything().Subject()
	expected, err := subject.Program.Expected(audit.SampleInput(subject, 300))
	if err != nil {
		t.Fatal(err)
	}
	for i, output := range expected.Outputs {
		switch {
		case output.Shape == batch.AGlobal:
		case output.Open != "":
			t.Errorf("step #%d, %v, may give anything: %s", i, subject.Steps[i], output.Open)
		case len(output.Records)+len(output.Rows) < 5:
			t.Errorf("step #%d, %v, gives too little: %v", i, subject.Steps[i], output)
		}
	}
}

func TestBothTopologiesBuild(t *testing.T) {
	for _, changed := range []bool{false, true} {
		if _, err := everything().topology(changed); err != nil {
			t.Error(err)
		}
	}
}

// The input is that of some 300 faults on Apache Kafka.
func BenchmarkTheBatchComputation(b *testing.B) {
	subject := everything().Subject()
	input := audit.SampleInput(subject, 6000)
	for b.Loop() {
		if _, err := subject.Program.Expected(input); err != nil {
			b.Fatal(err)
		}
	}
}
