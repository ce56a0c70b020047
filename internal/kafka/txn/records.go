package txn

import (
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
)

// Records is what one task has for Kafka, packed into bytes. The client's own
// records are several times the size of a small one, and full of pointers.
type Records struct {
	// Spare holds blocks between commits. It may be shared.
	Spare *sync.Pool

	blocks       [][]byte
	topics       []string
	ends         []int64
	count, bytes int
}

const blockSize = 32 << 10

type block = [blockSize]byte

// Len returns the number of records.
func (r *Records) Len() int { return r.count }

// Weight returns the memory that they take, and something for the work of
// sending each, so that a commit of tiny records is not a very long one.
func (r *Records) Weight() int { return r.bytes + recordOverhead/4*r.count }

// Add copies a record. Its offset is ignored.
func (r *Records) Add(topic string, partition int32, rec *record.Raw) {
	index := len(r.topics) - 1
	for index >= 0 && r.topics[index] != topic {
		index--
	}
	if index < 0 {
		index = len(r.topics)
		r.topics = append(r.topics, topic)
		r.ends = append(r.ends, -1)
	}
	last := r.room(record.WireSize(rec.Key, rec.Value, rec.Headers))
	data := kbin.AppendVarlong(kbin.AppendVarint(kbin.AppendVarint(*last, int32(index)), partition), rec.Time)
	data = kbin.AppendVarint(kbin.AppendVarintBytes(kbin.AppendVarintBytes(data, rec.Key), rec.Value), int32(len(rec.Headers)))
	for _, h := range rec.Headers {
		data = kbin.AppendVarintBytes(kbin.AppendVarintString(data, h.Key), h.Value)
	}
	r.bytes += len(data) - len(*last)
	r.count++
	*last = data
}

// room returns the last block, which has so many bytes free.
func (r *Records) room(size int) *[]byte {
	if n := len(r.blocks); n > 0 {
		free := cap(r.blocks[n-1]) - len(r.blocks[n-1])
		if free >= size {
			return &r.blocks[n-1]
		}
		r.bytes += free
	}
	var next []byte
	if size > blockSize/4 {
		next = make([]byte, 0, size)
	} else if spare, ok := r.Spare.Get().(*block); ok {
		next = spare[:0]
	} else {
		next = new(block)[:0]
	}
	r.blocks = append(r.blocks, next)
	return &r.blocks[len(r.blocks)-1]
}

// End returns the offset after the last record for a topic, once that is written.
// It is for topics of which the task writes one partition.
func (r *Records) End(topic string) (offset int64, written bool) {
	if i := slices.Index(r.topics, topic); i >= 0 && r.ends[i] >= 0 {
		return r.ends[i], true
	}
	return 0, false
}

// Reset forgets the records. It must not follow a failed commit, whose client may still read them.
func (r *Records) Reset() {
	for _, data := range r.blocks {
		if cap(data) == blockSize {
			r.Spare.Put((*block)(data[:blockSize]))
		}
	}
	clear(r.blocks)
	*r = Records{Spare: r.Spare, blocks: r.blocks[:0], topics: r.topics[:0], ends: r.ends[:0]}
}

// all yields each record with its topic's index. The struct is reused, and the bytes are not.
func (r *Records) all() iter.Seq2[int32, *kgo.Record] {
	return func(yield func(int32, *kgo.Record) bool) {
		var record kgo.Record
		for _, data := range r.blocks {
			for in := (kbin.Reader{Src: data}); len(in.Src) > 0; {
				topic := in.Varint()
				record.Topic = r.topics[topic]
				record.Partition = in.Varint()
				record.Timestamp = time.UnixMilli(in.Varlong())
				record.Key = in.VarintBytes()
				record.Value = in.VarintBytes()
				record.Headers = nil
				if count := in.Varint(); count > 0 {
					record.Headers = make([]kgo.RecordHeader, count)
				}
				for i := range record.Headers {
					record.Headers[i] = kgo.RecordHeader{Key: in.VarintString(), Value: in.VarintBytes()}
				}
				if !yield(topic, &record) {
					return
				}
			}
		}
	}
}
