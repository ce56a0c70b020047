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
	w.snappy = newSnappyWriter(io.MultiWriter(w.buffered, w.digest))
	return w, nil
}

func newSnappyWriter(to io.Writer) *s2.Writer {
	return s2.NewWriter(to, s2.WriterSnappyCompat(), s2.WriterConcurrency(1))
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
	disk    io.ReadCloser
	digest  hash.Hash
	decoder decoder
	read    int64
}

// Read opens one of the savepoint's files.
func (s *Savepoint) Read(file File) (_ *Reader, err error) {
	r := &Reader{File: file, path: s.Location.Child(file.Path).String(), digest: sha256.New()}
	if s.Location.bucket == nil {
		r.disk, err = openFile(r.path, file.Bytes)
	} else {
		r.disk, err = s.download.open(file)
	}
	if err != nil {
		return nil, err
	}
	r.decoder = newDecoder(io.TeeReader(r.disk, r.digest), file.Largest)
	return r, nil
}

func openFile(path string, size int64) (io.ReadCloser, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, damaged(path, "is missing")
	case err != nil:
		return nil, err
	case info.Size() != size:
		return nil, damaged(path, "has %d bytes, and should have %d", info.Size(), size)
	}
	return os.Open(path)
}

// Next returns a record that is valid until the next call, or nil at the end of a sound file.
func (r *Reader) Next() (*record.Raw, error) {
	if r.read == r.Records {
		if _, err := r.decoder.in.ReadByte(); !errors.Is(err, io.EOF) || fmt.Sprintf("%x", r.digest.Sum(nil)) != r.SHA256 {
			return nil, damaged(r.path, "does not match its checksum")
		}
		return nil, nil
	}
	next, err := r.decoder.next()
	if _, disk := errors.AsType[*fs.PathError](err); disk {
		return nil, err
	}
	r.read++
	if err != nil {
		return nil, damaged(r.path, "is unreadable at record %d (%v)", r.read, err)
	}
	return next, nil
}

// decoder reads what appendRecord has written to a Snappy stream.
type decoder struct {
	in *bufio.Reader
	// largest bounds a record, so that a damaged length allocates nothing.
	largest int
	record  record.Raw
	buf     []byte
	err     error
}

func newDecoder(compressed io.Reader, largest int) decoder {
	return decoder{
		in: bufio.NewReader(s2.NewReader(compressed, s2.ReaderMaxBlockSize(snappyBlock))), largest: min(largest, MaxRecord), buf: []byte{},
	}
}

// next returns a record that is valid until the next call.
func (d *decoder) next() (*record.Raw, error) {
	d.buf = d.buf[:0]
	d.record.Headers = d.record.Headers[:0]
	d.record.Time, d.err = binary.ReadVarint(d.in)
	d.record.Key = d.blob()
	d.record.Value = d.blob()
	for count := d.length(); count > 0 && d.err == nil; count-- {
		d.record.Headers = append(d.record.Headers, serde.Header{Key: string(d.blob()), Value: d.blob()})
	}
	return &d.record, d.err
}

var errTooLong = errors.New("the record is longer than the manifest allows")

func (d *decoder) length() int {
	if d.err != nil {
		return 0
	}
	length, err := binary.ReadUvarint(d.in)
	d.err = err
	if err == nil && length > uint64(max(0, d.largest-len(d.buf))) {
		d.err = errTooLong
		return 0
	}
	return int(length)
}

func (d *decoder) blob() []byte {
	size := d.length() - 1
	if size < 0 || d.err != nil {
		return nil
	}
	start := len(d.buf)
	d.buf = slices.Grow(d.buf, size)[:start+size]
	_, d.err = io.ReadFull(d.in, d.buf[start:])
	return d.buf[start : start+size : start+size]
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
