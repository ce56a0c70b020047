package task

import (
	"fmt"

	"github.com/millrace/millrace/internal/base/offsetmeta"
)

// Int64State is a number that a step keeps outside its stores. It is undone with a
// failed record.
type Int64State struct {
	task    *Task
	value   int64
	durable bool
}

type cellWrite struct {
	cell *Int64State
	old  int64
}

type cells struct {
	// loaded holds the committed values, by name, while the steps start.
	loaded       map[string]int64
	durable      map[string]*Int64State
	journal      []cellWrite
	cellsChanged bool
	counters     []counter
}

// Get returns the cell's value.
func (c *Int64State) Get() int64 { return c.value }

// Set changes the cell's value.
func (c *Int64State) Set(value int64) {
	if value != c.value {
		t := c.task
		t.journal = append(t.journal, cellWrite{cell: c, old: c.value})
		c.value = value
		t.cellsChanged = t.cellsChanged || c.durable
	}
}

// Add adds to the cell's value.
func (c *Int64State) Add(delta int64) { c.Set(c.value + delta) }

// LocalInt64 returns a cell that starts at initial whenever the task starts.
func (s *Step) LocalInt64(initial int64) *Int64State {
	return &Int64State{task: s.task, value: initial}
}

// CommittedInt64 returns a cell that is committed in the offsets' metadata. The name is
// part of the stored format, and the same name gives the same cell.
func (s *Step) CommittedInt64(name string, initial int64) *Int64State {
	return s.task.durableCell(name, initial)
}

func (t *Task) durableCell(name string, initial int64) *Int64State {
	if cell := t.durable[name]; cell != nil {
		return cell
	}
	if saved, ok := t.loaded[name]; ok {
		initial = saved
	}
	if t.durable == nil {
		t.durable = map[string]*Int64State{}
	}
	t.durable[name] = &Int64State{task: t, value: initial, durable: true}
	return t.durable[name]
}

func (t *Task) savedCells() map[string]int64 {
	saved := make(map[string]int64, len(t.durable))
	for name, cell := range t.durable {
		saved[name] = cell.value
	}
	return saved
}

// maxMetadataBytes is the default of the broker's offset.metadata.max.bytes.
const maxMetadataBytes = 4096

// checkMetadataSize leaves room for all that a shell can add, as a redrive may come at any time.
func (t *Task) checkMetadataSize() error {
	entries := t.savedCells()
	for _, name := range []string{
		offsetmeta.StampEntry, offsetmeta.RedriveRequestEntry, offsetmeta.RedrivePositionEntry, offsetmeta.RedriveFedEntry,
	} {
		entries[name] = 0
	}
	for _, spec := range t.config.Spec.Stores {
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
