package task

import (
	"maps"
	"testing"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/topology"
)

// deployment is one task of steps that each have a store, and declare the same two numbers.
type deployment struct {
	numbers     *numberSet
	times, held map[string]*Int64State
}

func deploy(metadata string, stores ...string) deployment {
	d := deployment{numbers: newNumberSet(), times: map[string]*Int64State{}, held: map[string]*Int64State{}}
	d.numbers.loaded.Merge(metadata)
	g := &topology.Subtopology{}
	for _, store := range stores {
		n := &topology.Node{Name: "x", Stores: []*topology.Store{{Name: store}}, Subtopology: g}
		n.Declare(topology.Number{Name: "x:time", Merge: topology.MergeMax}, topology.Number{Name: "x:l:held", Merge: topology.MergeSum})
		g.Nodes = append(g.Nodes, n)
	}
	for i, store := range stores {
		d.times[store] = d.numbers.ofStep(g.Nodes[i], "x:time", -1)
		d.held[store] = d.numbers.ofStep(g.Nodes[i], "x:l:held", 0)
	}
	return d
}

func (d deployment) commit() string { return offsetmeta.Encode(0, d.numbers.values()) }

func (d deployment) wantTimes(t *testing.T, want map[string]int64) {
	t.Helper()
	got := map[string]int64{}
	for store, number := range d.times {
		got[store] = number.Get()
	}
	if !maps.Equal(got, want) {
		t.Errorf("the times are %v, want %v", got, want)
	}
}

func TestNamesakesKeepTheirNumbersThroughDeployments(t *testing.T) {
	alone := deploy("", "join")
	alone.times["join"].Set(10)
	if want := offsetmeta.Encode(0, map[string]int64{"x:time": 10, "x:l:held": 0}); alone.commit() != want {
		t.Errorf("a step with no namesake commits %v", alone.numbers.values())
	}

	// This is also all that the first release has left of two namesakes.
	both := deploy(alone.commit(), "join", "count")
	both.wantTimes(t, map[string]int64{"join": 10, "count": 10})
	both.times["join"].Set(61)
	both.times["count"].Set(59)

	deploy(both.commit(), "count", "join").wantTimes(t, map[string]int64{"join": 61, "count": 59})
	deploy(both.commit(), "join").wantTimes(t, map[string]int64{"join": 61})
	left := deploy(both.commit(), "count")
	left.wantTimes(t, map[string]int64{"count": 59})

	// An input that was away comes back with the metadata of long ago.
	left.times["count"].Set(100)
	_, merged := offsetmeta.Decode(left.commit())
	merged.Merge(both.commit())
	deploy(offsetmeta.Encode(0, merged.Entries()), "count").wantTimes(t, map[string]int64{"count": 100})
}

func TestNamesakesAlsoCommitTheOneNumberThatTheFirstReleaseReads(t *testing.T) {
	d := deploy("", "join", "count")
	d.times["join"].Set(61)
	d.times["count"].Set(59)
	d.held["join"].Set(2)
	d.held["count"].Set(3)
	want := map[string]int64{
		"x:time": 61, "join/x:time": 61, "count/x:time": 59,
		"x:l:held": 5, "join/x:l:held": 2, "count/x:l:held": 3,
	}
	if got := d.numbers.values(); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
