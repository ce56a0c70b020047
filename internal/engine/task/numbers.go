package task

import (
	"fmt"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Int64State is a number that a step keeps outside its stores. A write to it is undone
// with a failed record. A committed one is also saved in the offsets' metadata.
type Int64State struct {
	set       *numberSet
	value     int64
	committed bool
}

// Get returns the number.
func (n *Int64State) Get() int64 { return n.value }

// Set changes the number.
func (n *Int64State) Set(value int64) {
	if value == n.value {
		return
	}
	n.set.journal = append(n.set.journal, numberWrite{number: n, old: n.value})
	n.set.changed = n.set.changed || n.committed
	n.value = value
}

// Add adds to the number.
func (n *Int64State) Add(delta int64) { n.Set(n.value + delta) }

type numberWrite struct {
	number *Int64State
	old    int64
}

// numberSet is the numbers of one task. Only the goroutine that runs the task uses it.
type numberSet struct {
	// loaded holds what the last commit saved, by name.
	loaded    map[string]int64
	committed map[string]*Int64State
	// journal holds the writes of the current unit of work, for the undo log.
	journal []numberWrite
	// changed says that a committed number differs from the last seal's.
	changed bool
}

func newNumberSet() *numberSet {
	return &numberSet{loaded: map[string]int64{}, committed: map[string]*Int64State{}}
}

func (s *numberSet) local(initial int64) *Int64State { return &Int64State{set: s, value: initial} }

// named returns the committed number of a name, which starts at initial if no commit has saved it.
func (s *numberSet) named(name string, initial int64) *Int64State {
	if s.committed[name] == nil {
		if saved, ok := s.loaded[name]; ok {
			initial = saved
		}
		s.committed[name] = &Int64State{set: s, value: initial, committed: true}
	}
	return s.committed[name]
}

func (s *numberSet) values() map[string]int64 {
	values := make(map[string]int64, len(s.committed))
	for name, number := range s.committed {
		values[name] = number.value
	}
	return values
}

// maxMetadataBytes is the default of the broker's offset.metadata.max.bytes.
const maxMetadataBytes = 4096

// checkMetadataSize leaves room for all that a shell can add, as a redrive may come at any time.
func (s *numberSet) checkMetadataSize(stores []bytestore.Spec) error {
	entries := s.values()
	for _, name := range []string{
		offsetmeta.StampEntry, offsetmeta.RedriveRequestEntry, offsetmeta.RedrivePositionEntry, offsetmeta.RedriveFedEntry,
	} {
		entries[name] = 0
	}
	for _, spec := range stores {
		if spec.Changelog != "" {
			entries[offsetmeta.ChangelogEntry("", spec.Changelog, [16]byte{})] = 0
		}
	}
	if size := len(offsetmeta.Encode(0, entries)); size > maxMetadataBytes {
		return fmt.Errorf("its clocks and changelogs need %d bytes of offset metadata, and brokers allow %d: "+
			"shorten the steps' names, or split the sub-topology with Repartition", size, maxMetadataBytes)
	}
	return nil
}
