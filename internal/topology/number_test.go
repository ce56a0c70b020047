package topology

import "testing"

func TestANumberIsFoundOnlyByItsDeclaration(t *testing.T) {
	in := source("in")
	step := after(&Node{}, in)
	step.DeclareClock("counts")
	step.Declare(Number{Name: "alerts:", Indexed: true, Merge: MergeMin})
	plan := compile(t, in, step)
	for name, want := range map[string]struct {
		declared bool
		merged   int64
	}{
		"counts:seen":     {true, 9},
		"counts:time":     {true, 9},
		"alerts:0:1:1000": {true, 4},
		"alerts:time":     {false, 4},
		"other:time":      {false, 4},
	} {
		number, declared := plan.Subtopologies[0].Number(name)
		if merged := number.Merge.Of(4, 9); declared != want.declared || merged != want.merged {
			t.Errorf("%s: declared is %v, and 4 and 9 merge to %d; want %v", name, declared, merged, want)
		}
	}
}

func TestStepsShareANumberOnlyByPassingItsDeclarationOn(t *testing.T) {
	store := &Node{Stores: []*Store{{Name: "visits"}}}
	store.DeclareClock("visits")
	in := source("in")
	first, second := after(&Node{Kind: "first"}, in), after(&Node{Kind: "second"}, in)
	first.Declare(store.Numbers...)
	second.Declare(store.Numbers...)
	join := after(&Node{Stores: []*Store{{Name: "visits-left"}}}, in)
	join.DeclareClock("visits")
	g := compile(t, in, first, second, join).Subtopologies[0]
	const ofStore, ofJoin = "visits/visits:time", "visits-left/visits:time"
	for entry, want := range map[string]string{ofStore: ofJoin, ofJoin: ofStore} {
		number, declared := g.Number(entry)
		if !declared {
			t.Fatalf("%s is not declared", entry)
		}
		if others := g.Namesakes(number); len(others) != 1 || others[0].OwnName() != want {
			t.Errorf("the namesakes of %s are %v, want only %s", entry, others, want)
		}
	}
	if _, declared := g.Number("gone/visits:time"); declared {
		t.Error("the own name of a step that is gone is declared")
	}
}
