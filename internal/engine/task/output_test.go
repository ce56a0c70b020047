package task

import (
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
)

func TestAChunkThatIsReusedStopsAllocating(t *testing.T) {
	var chunk outputChunk
	value := make([]byte, 1000)
	fill := func() {
		for range 2000 {
			chunk.keep(value)
		}
		chunk.moveTo(nil)
	}
	fill()
	if allocations := testing.AllocsPerRun(5, fill); allocations > 0 {
		t.Errorf("each use allocates %v times", allocations)
	}
}

// overflowTimes keeps the timestamps of the outputs that it takes.
type overflowTimes []int64

func (o *overflowTimes) Add(out *Output)    { *o = append(*o, out.Time) }
func (o *overflowTimes) DropLast(count int) { *o = (*o)[:len(*o)-count] }

func TestRollingBackTakesBackOutputsThatHaveOverflowed(t *testing.T) {
	for _, kept := range []int{0, 10, 300} {
		p := newParts(t)
		var got, want overflowTimes
		p.output.overflow = &got
		send := func(time int64) { must(t, p.output.send(p.topic, 0, &record.Raw{Time: time}, nil)) }
		for i := range int64(kept) {
			send(i)
			want = append(want, i)
		}
		start := p.begin()
		for range 500 {
			send(9999)
		}
		if len(got) <= kept || !p.rollBack(start) {
			t.Fatalf("after %d outputs, only %d have overflowed, or they cannot be taken back", kept, len(got))
		}
		send(7777)
		p.output.drain(got.Add)
		if !slices.Equal(got, append(want, 7777)) {
			t.Errorf("after %d outputs that stay, got %v", kept, got)
		}
	}
}
