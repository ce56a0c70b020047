package fetch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// Places in a record batch, as Kafka's protocol guide lays it out.
const (
	lengthAt        = 8
	lengthEnd       = 12
	leaderEpochAt   = 12
	magicAt         = 16
	checkedFrom     = 21
	lastDeltaAt     = 23
	batchHeaderSize = 61

	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// segment is the whole batches of one fetch, still compressed.
type segment struct {
	data      []byte
	size      int
	arrivedAt time.Time
	// aborted holds the transactions whose first batch is yet to come, and
	// aborting the producers that are inside one.
	aborted  []abortedTransaction
	aborting []int64
}

func newSegment(data []byte, aborted []abortedTransaction) *segment {
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return &segment{data: data, size: len(data), aborted: aborted}
}

// wholeBatches returns the length of data's whole batches, and the offset after
// them. If there is none, need is the size of the one that was cut off. Visit gets the
// leader epoch of each, and the offset after it.
func wholeBatches(data []byte, visit func(epoch record.LeaderEpoch, next int64)) (length int, next int64, need int, err error) {
	for rest := data; len(rest) >= lengthEnd; rest = data[length:] {
		offset, size := int64(binary.BigEndian.Uint64(rest)), lengthEnd+int(binary.BigEndian.Uint32(rest[lengthAt:]))
		var epoch record.LeaderEpoch
		switch {
		case size > len(rest):
			return length, next, size, nil
		case size <= magicAt || rest[magicAt] >= 2 && size < batchHeaderSize:
			return 0, 0, 0, fmt.Errorf("the batch at offset %d claims only %d bytes", offset, size)
		case rest[magicAt] >= 2:
			offset += int64(int32(binary.BigEndian.Uint32(rest[lastDeltaAt:])))
			epoch = record.LeaderEpochOf(int32(binary.BigEndian.Uint32(rest[leaderEpochAt:])))
		}
		length += size
		next = offset + 1
		visit(epoch, next)
	}
	return length, next, 0, nil
}

// hides reports whether a batch belongs to an aborted transaction. It must see
// every batch, in order.
func (s *segment) hides(b *kmsg.RecordBatch) bool {
	for last := b.FirstOffset + int64(b.LastOffsetDelta); len(s.aborted) > 0 &&
		s.aborted[0].FirstOffset <= last; s.aborted = s.aborted[1:] {
		if !slices.Contains(s.aborting, s.aborted[0].ProducerID) {
			s.aborting = append(s.aborting, s.aborted[0].ProducerID)
		}
	}
	return b.Attributes&transactionalBit != 0 && slices.Contains(s.aborting, b.ProducerID)
}

// decoder reads a partition's batches a few records at a time, so that a backlog
// is never held decompressed.
type decoder struct {
	inflate  kgo.Decompressor
	checksum *crc32.Table
	buffers  *sync.Pool

	// position is the first offset not yet returned.
	position int64
	batch    kmsg.RecordBatch
	unread   []byte
	left     int32
	inflated []byte
	records  []record.Raw
	headers  []serde.Header
	// written is how much of the room in records points into the current batch.
	written int
}

// bufferPool lends the decompressor its output buffers.
type bufferPool struct{ *sync.Pool }

func (p bufferPool) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	if buffer, ok := p.Get().(*[]byte); ok {
		return *buffer
	}
	return nil
}

func (bufferPool) PutDecompressBytes([]byte) {}

// maxRecords bounds the records of one read.
const maxRecords = 512

// recycle takes back the memory of the records last returned.
func (d *decoder) recycle() {
	d.written = max(d.written, len(d.records))
	clear(d.headers)
	d.records = d.records[:0]
	d.headers = d.headers[:0]
	if d.left > 0 {
		return
	}
	clear(d.records[:d.written]) // Or they would keep their batch alive.
	d.written = 0
	if buffer := d.inflated; buffer != nil {
		d.buffers.Put(&buffer)
	}
	d.inflated = nil
	d.unread = nil
	d.batch = kmsg.RecordBatch{}
}

// finished reports whether the decoder needs nothing more of a segment.
func (d *decoder) finished(s *segment) bool { return d.left == 0 && len(s.data) == 0 }

// read fills d.records from a segment. It leaves them empty only when it finishes the segment.
func (d *decoder) read(s *segment) error {
	for len(d.records) == 0 && !d.finished(s) {
		if d.left == 0 {
			d.recycle()
			if err := d.open(s); err != nil {
				return err
			}
		}
		if err := d.readRecords(); err != nil {
			return err
		}
		if d.left == 0 && d.batch.Magic == 2 {
			// Compaction may have removed a batch's last records, but never its last offset.
			d.position = max(d.position, d.batch.FirstOffset+int64(d.batch.LastOffsetDelta)+1)
		}
	}
	return nil
}

// open moves to a segment's next batch.
func (d *decoder) open(s *segment) error {
	size := lengthEnd + int(binary.BigEndian.Uint32(s.data[lengthAt:]))
	data := s.data[:size]
	s.data = s.data[size:]
	if data[magicAt] != 2 {
		return d.readLegacy(data)
	}
	b := &d.batch
	if err := b.ReadFrom(data); err != nil {
		return err
	}
	if crc32.Checksum(data[checkedFrom:], d.checksum) != uint32(b.CRC) || b.NumRecords < 0 {
		return errors.New("the batch fails its checksum")
	}
	if b.FirstOffset+int64(b.LastOffsetDelta) < d.position {
		return nil
	}
	hidden, control := s.hides(b), b.Attributes&controlBit != 0
	if hidden != control { // Aborted data, or a commit marker.
		return nil
	}
	body := b.Records
	if codec := kgo.CompressionCodecType(b.Attributes & codecBits); codec != kgo.CodecNone {
		var err error
		body, err = d.inflate.Decompress(body, codec)
		if err != nil {
			return err
		}
		d.inflated = body
	}
	if !control {
		d.unread = body
		d.left = b.NumRecords
	} else if isAbortMarker(body) {
		s.aborting = slices.DeleteFunc(s.aborting, func(producer int64) bool { return producer == b.ProducerID })
	}
	return nil
}

func isAbortMarker(body []byte) bool {
	var marker kmsg.Record
	var key kmsg.ControlRecordKey
	return marker.ReadFrom(body) == nil && key.ReadFrom(marker.Key) == nil && key.Type == kmsg.ControlRecordKeyTypeAbort
}

// readLegacy reads a message written before Kafka 0.11, which had no transactions.
func (d *decoder) readLegacy(data []byte) error {
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: d.position},
		&kmsg.FetchResponseTopicPartition{RecordBatches: data}, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		return fetched.Err
	}
	for _, r := range fetched.Records {
		d.records = append(d.records, record.Raw{
			Key: r.Key, Value: r.Value, Time: max(r.Timestamp.UnixMilli(), record.NoTime), Offset: r.Offset,
		})
	}
	d.position = next
	return nil
}
