package edit

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Anywhere stands for the partition that a key is in, or belongs in.
const Anywhere = math.MinInt32

// Key is a row's key, encoded, with its window if the store has them.
type Key struct {
	Bytes      []byte
	Start, End int64
}

// Row is one row, encoded. In a change, a nil Value deletes, and a Time of
// [record.NoTime] keeps the row's own.
type Row struct {
	Key       Key
	Value     []byte
	Time      int64
	Partition int32
}

// Store is one store of an editor.
type Store struct {
	savepoint.Store
	// kind is the kind that the store was saved as.
	kind   topology.StoreKind
	editor *Editor
	// def is nil if the topology lacks the store.
	def *topology.Store
	// table has the rows from the first look-up or change onwards.
	table *savepoint.Table
	// placer is set by Hashed, if it finds each row where its key hashes to.
	placer            *savepoint.Placer
	surveyed, written bool
	// emitted holds each partition's last window that has left as a final result.
	emitted map[int32]int64
}

// Encoding returns how the topology writes the store's "keys" or "values".
func (s *Store) Encoding(what string) topology.Encoding { return savepoint.Encoding(s.def, what) }

// Context returns what the store's serdes see in the application.
func (s *Store) Context(isKey bool) serde.Context {
	return serde.Context{
		Topic:    topology.StoreTopic(s.editor.saved.Application, &topology.Store{Name: s.Name}),
		Internal: true,
		IsKey:    isKey,
	}.WithContext(s.editor.meter.Context)
}

// Windowed reports whether keys have a start and an end.
func (s *Store) Windowed() bool { return s.kind.Windowed() }

func (s *Store) width() int32 { return max(s.Partitions, 1) }

func (s *Store) changelogKey(key Key) ([]byte, error) {
	data := append([]byte{}, key.Bytes...)
	switch {
	case !s.Windowed():
		return data, nil
	case key.Start < 0 || key.Start > record.MaxTime:
		return nil, errors.New("the window must start between 1970 and 2262")
	case s.kind.Windowing == topology.TimeWindows:
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(data, uint64(key.Start)), 0), nil
	case key.End < key.Start || key.End > record.MaxTime:
		return nil, errors.New("the session must end between its start and 2262")
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(data, uint64(key.End)), uint64(key.Start)), nil
}

func (s *Store) row(partition int32, r *record.Raw) (Row, error) {
	row := Row{Key: Key{Bytes: r.Key}, Value: r.Value, Time: r.Time, Partition: partition}
	if !s.Windowed() {
		return row, nil
	}
	layout, _ := s.def.Keys.(typedstore.WindowLayout)
	local, err := layout.FromChangelog(nil, r.Key)
	if err != nil {
		return row, fmt.Errorf("a key of store %q: %w", s.Name, err)
	}
	row.Key.Start, row.Key.End = layout.Bounds(local)
	row.Key.Bytes = s.kind.RecordKey(r.Key)
	return row, nil
}

func (s *Store) eachIn(partition int32, visit func(*record.Raw) error) error {
	if s.editor.stores == nil {
		return errClosed
	}
	if s.table != nil {
		return s.table.Each(partition, visit)
	}
	if i := slices.IndexFunc(s.Files, func(f savepoint.File) bool { return f.Partition == partition }); i >= 0 {
		return s.editor.saved.Each(s.Files[i], visit)
	}
	return nil
}

func (s *Store) eachRaw(visit func(partition int32, r *record.Raw) error) error {
	for partition := range s.width() {
		if err := s.eachIn(partition, func(r *record.Raw) error { return cmp.Or(visit(partition, r), s.editor.meter.Add(0)) }); err != nil {
			return err
		}
	}
	return nil
}

// Each visits the rows of a partition, or all, in order of partition and encoded key.
// A row is valid only in its visit, which may change the store.
func (s *Store) Each(partition int32, visit func(Row) error) error {
	visitRaw := func(partition int32, r *record.Raw) error {
		row, err := s.row(partition, r)
		if err != nil {
			return err
		}
		return visit(row)
	}
	if partition == Anywhere {
		return s.eachRaw(visitRaw)
	}
	if err := s.checkPartition(partition); err != nil {
		return err
	}
	return s.eachIn(partition, func(r *record.Raw) error { return visitRaw(partition, r) })
}

func (s *Store) checkPartition(partition int32) error {
	if s.Partitions == 0 {
		return fmt.Errorf("store %q is bootstrapped, and a restore places its rows: leave the partition out", s.Name)
	}
	if partition < 0 || partition >= s.Partitions {
		return fmt.Errorf("store %q has no partition %d: use 0 to %d", s.Name, partition, s.Partitions-1)
	}
	return nil
}

var errElsewhere = errors.New("elsewhere")

// Hashed reports whether a row's partition follows from its key.
func (s *Store) Hashed() (bool, error) {
	if s.surveyed || s.def == nil || savepoint.CustomPlaced(s.def) || s.fedByNarrowerTopic() {
		return s.placer != nil, nil
	}
	placer := savepoint.StorePlacer(s.def, s.kind)
	err := s.eachRaw(func(partition int32, r *record.Raw) error {
		if home, err := placer.Place(r.Key, s.width()); err != nil || home != partition {
			return errElsewhere
		}
		return nil
	})
	s.surveyed = err == nil || errors.Is(err, errElsewhere)
	if !s.surveyed {
		return false, err
	}
	if err == nil {
		s.placer = placer
	}
	return s.placer != nil, nil
}

func (s *Store) fedByNarrowerTopic() bool {
	m := s.editor.saved
	return slices.ContainsFunc(m.Inputs, func(in savepoint.Input) bool { return in.Partitions < s.Partitions && s.FedBy(in.Topic) }) ||
		slices.ContainsFunc(m.Repartitions, func(r savepoint.Repartition) bool {
			return r.Partitions < s.Partitions && s.FedBy(m.RepartitionTopic(r))
		})
}

// load readies the store for look-ups and changes.
func (s *Store) load() error {
	if s.editor.stores == nil {
		return errClosed
	}
	if s.table != nil {
		return nil
	}
	return s.rewrite("load", func(_ int32, r *record.Raw) ([]byte, error) { return r.Value, nil })
}

// rewrite gives the store a new table with each row's new value, or changes nothing.
func (s *Store) rewrite(stage string, value func(int32, *record.Raw) ([]byte, error)) error {
	if _, err := s.Hashed(); err != nil {
		return err
	}
	table, err := s.editor.newTable()
	if err != nil {
		return err
	}
	meter := s.editor.meter
	meter.Begin(stage, s.Records())
	err = s.eachRaw(func(partition int32, r *record.Raw) error {
		data, err := value(partition, r)
		if err != nil {
			return err
		}
		return cmp.Or(table.Set(partition, &record.Raw{Key: r.Key, Value: data, Time: r.Time}), meter.Add(1))
	})
	if err := cmp.Or(err, meter.End()); err != nil {
		s.editor.release(table)
		return err
	}
	s.table = table // A scan may have the old one open, so it stays until the editor closes.
	return nil
}

// Transform gives each row the value that f returns, in the topology's encoding, or
// deletes it for nil. After an error nothing has changed.
func (s *Store) Transform(f func(Row) ([]byte, error)) error {
	if err := s.editor.checkNoPartials(s.Name); err != nil {
		return err
	}
	err := s.rewrite("transform", func(partition int32, r *record.Raw) (data []byte, err error) {
		row, err := s.row(partition, r)
		if err == nil {
			data, err = f(row)
		}
		if err == nil && data == nil {
			err = s.checkFinal(partition, r.Key, false)
		}
		if err != nil {
			return nil, fmt.Errorf("transform the key %.40q of store %q: %w", row.Key.Bytes, s.Name, err)
		}
		return data, nil
	})
	if err == nil {
		s.Values = s.editor.parts[s.Name].Values
	}
	return err
}
