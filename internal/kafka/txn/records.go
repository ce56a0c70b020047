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
	// Spare holds chunks between commits. It may be shared.
	Spare *sync.Pool

	chunks       [][]byte
	topics       []string
	ends         []int64
	count, bytes int
}

const chunkSize = 32 << 10

type chunk = [chunkSize]byte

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
	r.count += 1
	*last = data
}

// room returns the last chunk, which has so many bytes free.
func (r *Records) room(size int) *[]byte {
	if n := len(r.chunks); n > 0 {
		free := cap(r.chunks[n-1]) - len(r.chunks[n-1])
		if free >= size {
			return &r.chunks[n-1]
		}
		r.bytes += free
	}
	var next []byte
	if size > chunkSize/4 {
		next = make([]byte, 0, size)
	} else if spare, ok := r.Spare.Get().(*chunk); ok {
		next = spare[:0]
	} else {
		next = new(chunk)[:0]
	}
	r.chunks = append(r.chunks, next)
	return &r.chunks[len(r.chunks)-1]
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
	for _, data := range r.chunks {
		if cap(data) == chunkSize {
			r.Spare.Put((*chunk)(data[:chunkSize]))
		}
	}
	clear(r.chunks)
	*r = Records{Spare: r.Spare, chunks: r.chunks[:0], topics: r.topics[:0], ends: r.ends[:0]}
}

// all yields each record with its topic's index. The struct is reused, and the bytes are not.
func (r *Records) all() iter.Seq2[int32, *kgo.Record] {
	return func(yield func(int32, *kgo.Record) bool) {
		var record kgo.Record
		for _, data := range r.chunks {
			for in := (kbin.Reader{Src: data}); len(in.Src) > 0; {
				topic := in.Varint()
				record.Topic, record.Partition, record.Timestamp = r.topics[topic], in.Varint(), time.UnixMilli(in.Varlong())
				record.Key, record.Value, record.Headers = in.VarintBytes(), in.VarintBytes(), nil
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
