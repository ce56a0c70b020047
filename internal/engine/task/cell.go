package task

import (
	"fmt"
)

// Cell is a number that a step keeps outside its stores. It is undone with a
// failed record.
type Cell struct {
	task    *Task
	value   int64
	durable bool
}

type cellWrite struct {
	cell *Cell
	old  int64
}

type cells struct {
	// loaded holds the committed values, by name, while the steps start.
	loaded       map[string]int64
	durable      map[string]*Cell
	journal      []cellWrite
	cellsChanged bool
	counters     []counter
}

// Get returns the cell's value.
func (c *Cell) Get() int64 { return c.value }

// Set changes the cell's value.
func (c *Cell) Set(value int64) {
	if value != c.value {
		t := c.task
		t.journal = append(t.journal, cellWrite{cell: c, old: c.value})
		c.value, t.cellsChanged = value, t.cellsChanged || c.durable
	}
}

// Add adds to the cell's value.
func (c *Cell) Add(delta int64) { c.Set(c.value + delta) }

// Volatile returns a cell that starts at initial whenever the task starts.
func (s *Step) Volatile(initial int64) *Cell { return &Cell{task: s.task, value: initial} }

// Durable returns a cell that is committed in the offsets' metadata. The name is
// part of the stored format, and the same name gives the same cell.
func (s *Step) Durable(name string, initial int64) *Cell { return s.task.durableCell(name, initial) }

func (t *Task) durableCell(name string, initial int64) *Cell {
	if cell := t.durable[name]; cell != nil {
		return cell
	}
	if saved, ok := t.loaded[name]; ok {
		initial = saved
	}
	if t.durable == nil {
		t.durable = map[string]*Cell{}
	}
	t.durable[name] = &Cell{task: t, value: initial, durable: true}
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
	for _, name := range []string{StampEntry, RedriveOrderEntry, RedrivePositionEntry, RedriveFedEntry} {
		entries[name] = 0
	}
	for _, spec := range t.config.Spec.Stores {
		if spec.Changelog != "" {
			entries[ChangelogEntry("", spec.Changelog, [16]byte{})] = 0
		}
	}
	if size := len(encodeMetadata(0, entries)); size > maxMetadataBytes {
		return fmt.Errorf("its clocks and changelogs need %d bytes of offset metadata, and brokers allow %d: shorten the steps' names, or split the sub-topology with Repartition", size, maxMetadataBytes)
	}
	return nil
}
