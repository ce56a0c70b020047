package timequeue

import (
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// repair makes marks and slots agree after a torn commit. The marks decide: a key that was due may come up again, and none is lost.
func (q *Queue) repair() error {
	if err := q.dropStraySlots(); err != nil {
		return err
	}
	return q.addMissingSlots()
}

func (q *Queue) dropStraySlots() error {
	for row, err := range q.bytes.Scan(slotsFrom([]byte{slotPrefix})) {
		if err != nil {
			return err
		}
		slot, err := q.slotTime(row)
		if err != nil {
			return err
		}
		// Read past the cache, which would come to hold every key.
		m, found, err := committedMark(q.bytes, row.Key[slotHeader:])
		if err == nil && (!found || m.slot != slot) {
			err = q.bytes.Delete(row.Key, row.Time)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) addMissingSlots() error {
	for row, err := range q.marks.Scan(bytestore.PrefixSpan([]byte{markPrefix})) {
		if err != nil {
			return err
		}
		slot := slotKey(row.Value.slot, row.Key)
		_, found, err := q.bytes.Get(slot)
		if err == nil && !found {
			err = q.bytes.Put(slot, []byte{version}, row.Time)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
