package pattern

import "testing"

// The meta topic and savepoints hold this text. In other words, an unchanged pattern would be refused as a changed one.
func TestAStoredShapeKeepsItsWords(t *testing.T) {
	const stored = "eventually{2,5} in-a-row without next{1,1} within=25000ms"
	r := rules{within: 25_000, stages: []Stage{
		{Least: 2, Most: 5, InARow: true, Forbids: [][]Condition{nil}},
		{Least: 1, Most: 1, Adjacent: true},
	}}
	if got := r.shape(); got != stored {
		t.Errorf("the shape is %q, want %q", got, stored)
	}
}
