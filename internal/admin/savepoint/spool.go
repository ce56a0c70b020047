package savepoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/s2"

	"github.com/millrace/millrace/internal/base/record"
)

// Spool keeps the records of many partitions on disk, in the order in which they came and with their offsets.
// It does not sort them, so no append takes long. Its memory and its open files do not grow with the partitions.
type Spool struct {
	dir    string
	snappy *s2.Writer
	buf    []byte
	// counts has the records of each partition, so that a file which is cut short is noticed.
	counts map[record.TopicPartition]int64
}

// NewSpool returns an empty spool, whose files go in a scratch directory.
func NewSpool(dir string) *Spool {
	return &Spool{dir: filepath.Join(dir, "spool"), snappy: newSnappyWriter(nil), counts: map[record.TopicPartition]int64{}}
}

func (s *Spool) path(tp record.TopicPartition) string {
	return filepath.Join(s.dir, fmt.Sprint(tp.Partition), tp.Topic)
}

// Append adds records to a partition. Each call writes a Snappy stream of its own, and those read as one.
func (s *Spool) Append(tp record.TopicPartition, records []record.Raw) error {
	if len(records) == 0 {
		return nil
	}
	if s.counts[tp] == 0 {
		if err := os.MkdirAll(filepath.Dir(s.path(tp)), 0o700); err != nil {
			return writeError(s.dir, err)
		}
	}
	file, err := os.OpenFile(s.path(tp), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return writeError(s.dir, err)
	}
	s.snappy.Reset(file)
	for i := 0; i < len(records) && err == nil; i++ {
		s.buf = appendRecord(binary.AppendVarint(s.buf[:0], records[i].Offset), &records[i])
		_, err = s.snappy.Write(s.buf)
	}
	s.counts[tp] += int64(len(records))
	return writeError(s.dir, errors.Join(err, s.snappy.Flush(), file.Close()))
}

// Drop forgets a partition's records, and frees their room.
func (s *Spool) Drop(tp record.TopicPartition) error {
	delete(s.counts, tp)
	if err := os.Remove(s.path(tp)); !errors.Is(err, fs.ErrNotExist) {
		return writeError(s.dir, err)
	}
	return nil
}

// Take visits a partition's records, and drops them. A record is valid only in its visit.
func (s *Spool) Take(tp record.TopicPartition, visit func(*record.Raw) error) error {
	if s.counts[tp] == 0 {
		return nil
	}
	file, err := os.Open(s.path(tp))
	if err != nil {
		return err
	}
	defer file.Close()
	d := newDecoder(file, MaxRecord)
	for range s.counts[tp] {
		r, err := nextWithOffset(&d)
		if err != nil {
			return fmt.Errorf("read %q back: %w: check the disk", s.path(tp), err)
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return s.Drop(tp)
}

func nextWithOffset(d *decoder) (*record.Raw, error) {
	offset, err := binary.ReadVarint(d.in)
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	r, err := d.next()
	r.Offset = offset
	return r, err
}
