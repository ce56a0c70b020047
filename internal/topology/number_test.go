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
		number, declared := plan.Number(name)
		if merged := number.Merge.Of(4, 9); declared != want.declared || merged != want.merged {
			t.Errorf("%s: declared is %v, and 4 and 9 merge to %d; want %v", name, declared, merged, want)
		}
	}
}
