package savepoint

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

const (
	// MaxRecord is twice the largest batch that an application writes.
	MaxRecord = 128 << 20
	// snappyBlock is the limit of Snappy's framing format.
	snappyBlock = 64 << 10
)

func appendBlob(dst, data []byte) []byte {
	if data == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(data))+1), data...)
}

func appendRecord(dst []byte, r *record.Raw) []byte {
	dst = appendBlob(appendBlob(binary.AppendVarint(dst, r.Time), r.Key), r.Value)
	dst = binary.AppendUvarint(dst, uint64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = appendBlob(appendBlob(dst, append([]byte{}, h.Key...)), h.Value)
	}
	return dst
}

// fileWriter writes the records of one partition.
type fileWriter struct {
	File
	disk     *os.File
	buffered *bufio.Writer
	digest   hash.Hash
	snappy   *s2.Writer
	buf      []byte
}

func createFile(dir string, file File) (*fileWriter, error) {
	disk, err := os.OpenFile(filepath.Join(dir, file.Path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	w := &fileWriter{File: file, disk: disk, buffered: bufio.NewWriterSize(disk, 1<<20), digest: sha256.New()}
	w.snappy = s2.NewWriter(io.MultiWriter(w.buffered, w.digest), s2.WriterSnappyCompat(), s2.WriterConcurrency(1))
	return w, nil
}

func (w *fileWriter) add(r *record.Raw) error {
	size := record.WireSize(r.Key, r.Value, r.Headers)
	if size > MaxRecord {
		return fmt.Errorf("a record of %d bytes exceeds the %d that a savepoint holds", size, MaxRecord)
	}
	w.buf = appendRecord(w.buf[:0], r)
	w.Records += 1
	w.Largest = max(w.Largest, size)
	_, err := w.snappy.Write(w.buf)
	return err
}

func (w *fileWriter) close() (err error) {
	err = errors.Join(w.snappy.Close(), w.buffered.Flush(), w.disk.Sync())
	if err == nil {
		w.Bytes, err = w.disk.Seek(0, io.SeekCurrent)
	}
	w.SHA256 = fmt.Sprintf("%x", w.digest.Sum(nil))
	return errors.Join(err, w.disk.Close())
}

// Reader reads the records of one file, and checks it on the way.
type Reader struct {
	File
	path    string
	disk    *os.File
	digest  hash.Hash
	decoded *bufio.Reader
	read    int64
	record  record.Raw
	buf     []byte
	err     error
}

// Read opens one of the savepoint's files.
func (s *Savepoint) Read(file File) (*Reader, error) {
	r := &Reader{File: file, path: filepath.Join(s.Dir, file.Path), digest: sha256.New(), buf: []byte{}}
	info, err := os.Stat(r.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, damaged(r.path, "is missing")
	case err != nil:
		return nil, err
	case info.Size() != file.Bytes:
		return nil, damaged(r.path, "has %d bytes, and should have %d", info.Size(), file.Bytes)
	}
	r.disk, err = os.Open(r.path)
	if err != nil {
		return nil, err
	}
	r.decoded = bufio.NewReader(s2.NewReader(io.TeeReader(r.disk, r.digest), s2.ReaderMaxBlockSize(snappyBlock)))
	return r, nil
}

// Next returns a record that is valid until the next call, or nil at the end of a sound file.
func (r *Reader) Next() (*record.Raw, error) {
	if r.read == r.Records {
		if _, err := r.decoded.ReadByte(); !errors.Is(err, io.EOF) || fmt.Sprintf("%x", r.digest.Sum(nil)) != r.SHA256 {
			return nil, damaged(r.path, "does not match its checksum")
		}
		return nil, nil
	}
	r.buf = r.buf[:0]
	r.record.Headers = r.record.Headers[:0]
	r.record.Time, r.err = binary.ReadVarint(r.decoded)
	r.record.Key = r.blob()
	r.record.Value = r.blob()
	for count := r.length(); count > 0 && r.err == nil; count-- {
		r.record.Headers = append(r.record.Headers, serde.Header{Key: string(r.blob()), Value: r.blob()})
	}
	if _, disk := errors.AsType[*fs.PathError](r.err); disk {
		return nil, r.err
	}
	r.read++
	if r.err != nil {
		return nil, damaged(r.path, "is unreadable at record %d (%v)", r.read, r.err)
	}
	return &r.record, nil
}

var errTooLong = errors.New("the record is longer than the manifest allows")

func (r *Reader) length() int {
	if r.err != nil {
		return 0
	}
	length, err := binary.ReadUvarint(r.decoded)
	r.err = err
	if err == nil && length > uint64(max(0, min(r.Largest, MaxRecord)-len(r.buf))) {
		r.err = errTooLong
		return 0
	}
	return int(length)
}

func (r *Reader) blob() []byte {
	size := r.length() - 1
	if size < 0 || r.err != nil {
		return nil
	}
	start := len(r.buf)
	r.buf = slices.Grow(r.buf, size)[:start+size]
	_, r.err = io.ReadFull(r.decoded, r.buf[start:])
	return r.buf[start : start+size : start+size]
}

// Close releases the file.
func (r *Reader) Close() { _ = r.disk.Close() }

// Each visits a file's records. A record is valid only in its visit.
func (s *Savepoint) Each(file File, visit func(*record.Raw) error) error {
	r, err := s.Read(file)
	if err != nil {
		return err
	}
	defer r.Close()
	for {
		record, err := r.Next()
		if record == nil {
			return err
		}
		if err := visit(record); err != nil {
			return err
		}
	}
}
