package timequeue

import (
	"slices"

	"github.com/millrace/millrace/internal/engine/task"
)

const (
	// frontBytes bounds the memory of a queue's front, and loadBytes what one scan adds to it.
	frontBytes, loadBytes = 64 << 10, 8 << 10
	// frontOverhead estimates the memory of a slot beyond its key.
	frontOverhead = 32
	// afterSlots is a key after every slot's.
	afterSlots = string(rune(slotPrefix + 1))
)

// front keeps the keys of a queue's first slots in memory. Without it, each drain would
// scan the store, and pass over the tombstones of all the slots that were moved or removed.
type front struct {
	// slots is sorted, and has every slot before bound.
	slots []string
	bound string
	bytes int
	// kept counts the changes that were not undone.
	changes int64
	kept    *task.Int64State
}

// add notes a slot that has been stored.
func (f *front) add(slot []byte) {
	f.countChange()
	if string(slot) >= f.bound {
		return
	}
	key := string(slot)
	if i, found := slices.BinarySearch(f.slots, key); !found {
		f.slots = slices.Insert(f.slots, i, key)
		f.bytes += frontOverhead + len(key)
	}
	for f.bytes > frontBytes {
		f.bound = f.slots[len(f.slots)-1]
		f.removeAt(len(f.slots) - 1)
	}
}

// remove notes a slot that has been deleted.
func (f *front) remove(slot string) {
	f.countChange()
	if slot >= f.bound {
		return
	}
	if i, found := slices.BinarySearch(f.slots, slot); found {
		f.removeAt(i)
	}
}

func (f *front) removeAt(i int) {
	f.bytes -= frontOverhead + len(f.slots[i])
	if i > 0 {
		f.slots = slices.Delete(f.slots, i, i+1)
		return
	}
	f.slots[0] = ""
	f.slots = f.slots[1:]
}

func (f *front) countChange() {
	f.catchUndo()
	f.changes++
	f.kept.Set(f.changes)
}

// catchUndo forgets every slot if a change has been undone.
func (f *front) catchUndo() {
	if f.kept.Get() != f.changes {
		*f = front{changes: f.kept.Get(), kept: f.kept}
	}
}

// firstSlot returns the key of the first slot, or "" if there is none.
func (q *Queue) firstSlot() (string, error) {
	f := &q.front
	f.catchUndo()
	if len(f.slots) == 0 && f.bound != afterSlots {
		if err := q.loadFront(); err != nil {
			*f = front{changes: f.changes, kept: f.kept}
			return "", err
		}
	}
	if len(f.slots) == 0 {
		return "", nil
	}
	return f.slots[0], nil
}

// loadFront fills an empty front from the store.
func (q *Queue) loadFront() error {
	f := &q.front
	from := max(f.bound, string(slotKey(q.earliest.Get(), "")))
	for row, err := range q.bytes.Scan(slotsFrom([]byte(from))) {
		if err == nil {
			_, err = q.slotTime(row)
		}
		if err != nil {
			return err
		}
		if f.bytes >= loadBytes {
			f.bound = string(row.Key)
			return nil
		}
		f.slots = append(f.slots, string(row.Key))
		f.bytes += frontOverhead + len(row.Key)
	}
	f.bound = afterSlots
	return nil
}
