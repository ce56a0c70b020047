package typedstore

import (
	"strings"
	"testing"
	"time"
)

func TestAValueIsWeighedByWhatItRefersToWithoutAllocating(t *testing.T) {
	type node struct {
		Text string
		Next *node
	}
	type row struct {
		At    time.Time
		Names []string
		body  []byte
		Sums  map[int64]int64
	}
	text := strings.Repeat(".", 1000)
	cycle := &node{Text: text}
	cycle.Next = cycle
	for want, value := range map[int]any{
		0:                       new(int64(7)),
		1000:                    &text,
		(1 + weighDepth) * 1000: cycle,
		2*(16+1000) + 50 + 16:   &row{At: time.Now(), Names: []string{text, text}, body: make([]byte, 50), Sums: map[int64]int64{1: 1}},
	} {
		if got := weigh(value); got != want {
			t.Errorf("a %T weighs %d, want %d", value, got, want)
		}
		if allocations := testing.AllocsPerRun(10, func() { weigh(value) }); allocations > 0 {
			t.Errorf("weighing a %T allocates %v times", value, allocations)
		}
	}
}

func TestAFlatValueWeighsTheSameByItsOffsetsAsByReflection(t *testing.T) {
	type pair struct {
		Flag        bool
		Left, right string
	}
	type row struct {
		At    time.Time
		Pairs [2]pair
		Sums  [1 << 10]int32
		Last  string
	}
	same := pair{Left: "a", right: "bc"}
	entry := &Entry[int, row]{Value: row{At: time.Now(), Pairs: [2]pair{same, same}, Last: "last"}}
	entryType := EntryTypeOf[int, row]()
	s := &AnyKV{weighsEachWrite: true, valueStrings: stringOffsets(nil, entryType.Value.Reflect, entryType.valueOffset)}
	if got, want := s.weighValue(&entry.AnyEntry), weigh(&entry.Value); got != want || want != 10 {
		t.Errorf("it weighs %d by its offsets and %d by reflection, want 10", got, want)
	}
}
