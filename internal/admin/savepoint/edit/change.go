package edit

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/window"
)

// locate returns a key's partition, or [Anywhere] if that is unknown, and its row if it has one.
func (s *Store) locate(partition int32, key []byte) (_ int32, row *record.Raw, err error) {
	if err := s.load(); err != nil {
		return 0, nil, err
	}
	switch {
	case partition != Anywhere:
		err = s.checkPartition(partition)
	case s.placer != nil:
		partition, err = s.placer.Place(key, s.width())
	default:
		partition, err = s.search(key)
	}
	if err != nil || partition == Anywhere {
		return partition, nil, err
	}
	row, err = s.table.Get(partition, key)
	return partition, row, err
}

func (s *Store) search(key []byte) (int32, error) {
	found := int32(Anywhere)
	for partition := range s.width() {
		row, err := s.table.Get(partition, key)
		switch {
		case err != nil:
			return 0, err
		case row == nil:
		case found != Anywhere:
			return 0, fmt.Errorf("store %q has the key in partitions %d and %d: name one", s.Name, found, partition)
		default:
			found = partition
		}
	}
	return found, nil
}

// Get returns a row that is valid until the store's next use, and whether there is one.
func (s *Store) Get(partition int32, key Key) (Row, bool, error) {
	data, err := s.changelogKey(key)
	if err != nil {
		return Row{}, false, err
	}
	partition, raw, err := s.locate(partition, data)
	if err != nil || raw == nil {
		return Row{}, false, err
	}
	return Row{Key: key, Value: raw.Value, Time: raw.Time, Partition: partition}, true, nil
}

// Set puts or deletes a row.
func (s *Store) Set(change Row) error {
	partition, r, err := s.prepare(change)
	if err != nil || partition == Anywhere {
		return err
	}
	return s.apply(partition, r)
}

// prepare checks a change and fills it in. The partition is [Anywhere] if there is nothing to do.
func (s *Store) prepare(change Row) (int32, *record.Raw, error) {
	key, err := s.changelogKey(change.Key)
	if err != nil {
		return 0, nil, err
	}
	partition, old, err := s.locate(change.Partition, key)
	r := &record.Raw{Key: key, Value: change.Value, Time: change.Time}
	switch {
	case err != nil || old == nil && r.Value == nil:
		return partition, r, err
	case partition == Anywhere:
		return 0, nil, fmt.Errorf("the keys of store %q are not placed by their hash, so a new one needs a partition: name it", s.Name)
	case r.Time < record.NoTime || r.Time > record.MaxTime:
		return 0, nil, errors.New("the row's time must be between 1970 and 2262")
	case record.WireSize(r.Key, r.Value, nil) > savepoint.MaxRecord:
		return 0, nil, fmt.Errorf("the row exceeds the %d bytes that a savepoint holds", savepoint.MaxRecord)
	case r.Time != record.NoTime:
	case old != nil:
		r.Time = old.Time
	case s.Windowed():
		r.Time = s.kind.WindowPlace(key)
	default:
		r.Time = max(s.editor.saved.StreamTime(), 0)
	}
	if (old == nil) != (r.Value == nil) {
		err = s.checkFinal(partition, key, old == nil)
	}
	return partition, r, cmp.Or(err, s.checkHome(partition, key))
}

// checkHome refuses a partition in which an operator would never find the row.
func (s *Store) checkHome(partition int32, key []byte) error {
	if s.placer == nil || s.def.Declarer.Subtopology == nil {
		return nil
	}
	home, err := s.placer.Place(key, s.width())
	if err == nil && home != partition {
		err = fmt.Errorf("the key belongs in partition %d of store %q, and not in %d: leave the partition out", home, s.Name, partition)
	}
	return err
}

func (s *Store) apply(partition int32, r *record.Raw) error {
	if s.placer != nil && r.Value != nil {
		if home, _ := s.placer.Place(r.Key, s.width()); home != partition {
			s.placer = nil
		}
	}
	s.written = s.written || r.Value != nil
	return s.table.Set(partition, r)
}

// checkFinal refuses to add or remove a window where final results have left. A task
// counts its way through the last of those, and emits nothing before it.
func (s *Store) checkFinal(partition int32, key []byte, adding bool) error {
	if !s.Windowed() {
		return nil
	}
	if s.emitted == nil {
		s.emitted = map[int32]int64{}
		for _, positions := range s.editor.saved.Positions() {
			for _, position := range positions {
				if place, has := position.Numbers[window.EmittedNumber(s.Name)]; has && place != record.NoTime {
					own := min(position.Partition, s.width()-1)
					s.emitted[own] = max(s.emitted[own], place)
				}
			}
		}
	}
	emitted, has := s.emitted[partition]
	if place := s.kind.WindowPlace(key); has && (place == emitted || adding && place < emitted) {
		return fmt.Errorf("store %q has emitted the final results of that window, so it cannot gain or lose the row: "+
			"change open windows only", s.Name)
	}
	return nil
}
