package topology

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func compileSource(source Source, policies Policies) (*Plan, error) {
	return Compile([]*Node{{Kind: "source", Site: "main.go:7", Source: &source}}, policies)
}

func TestDeadLetterTopicCannotBeAnInput(t *testing.T) {
	dead := Policy{Skip: true, DeadLetter: "orders-dead"}
	for _, policies := range []Policies{{Decode: dead}, {Process: dead}, {Produce: dead}} {
		_, err := compileSource(Source{Topics: []string{"orders", "orders-dead"}}, policies)
		if err == nil || !strings.Contains(err.Error(), `main.go:7: source: topic "orders-dead" is both an input and a dead-letter topic`) {
			t.Errorf("%+v: got %v", policies, err)
		}
		if _, err := compileSource(Source{Topics: []string{"orders-dead"}, Global: true}, policies); err != nil {
			t.Errorf("%+v, with a global table: %v", policies, err)
		}
	}
}

func TestPatternLeavesOutTheDeadLetterTopic(t *testing.T) {
	plan, err := compileSource(Source{Pattern: regexp.MustCompile("orders.*")},
		Policies{Decode: Policy{Skip: true, DeadLetter: "orders-dead"}})
	if err != nil {
		t.Fatal(err)
	}
	layout, err := plan.Layout("billing", map[string]int32{"orders": 1, "orders-dead": 1, "orders-eu": 1})
	if err != nil {
		t.Fatal(err)
	}
	if got := layout.Topics(plan.Subtopologies[0]); !slices.Equal(got, []string{"orders", "orders-eu"}) {
		t.Errorf("it reads %q", got)
	}
}
