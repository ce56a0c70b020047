package txn

import (
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/base/record"
)

// Records is what one task has for Kafka, packed into bytes. The client's own
// records are several times the size of a small one, and full of pointers.
type Records struct {
	// Spare holds blocks between commits. It may be shared.
	Spare *sync.Pool

	// The oldest records may be in spill, which is nil until they are. The rest are in blocks.
	spill        *spillFile
	blocks       [][]byte
	topics       []string
	landings     []landing // one for each topic
	count, bytes int
	// unused is the room that was left at the ends of blocks.
	unused int
}

const blockSize = 32 << 10

type block = [blockSize]byte

// Len returns the number of records.
func (r *Records) Len() int { return r.count }

// Weight returns the room that they take, in memory or not, and something for the work of
// sending each, so that a commit of tiny records is not a very long one.
func (r *Records) Weight() int { return r.bytes + r.unused + sendingWeight*r.count }

const sendingWeight = 40

// Add copies a record. Its offset is ignored.
func (r *Records) Add(topic string, partition int32, rec *record.Raw) {
	index := len(r.topics) - 1
	for index >= 0 && r.topics[index] != topic {
		index--
	}
	if index < 0 {
		index = len(r.topics)
		r.topics = append(r.topics, topic)
		r.landings = append(r.landings, landing{})
	}
	size := packedSize(rec)
	last := r.room(size)
	start := len(*last)
	*last = (*last)[:start+size]
	pack((*last)[start:], int32(index), partition, rec)
	r.bytes += size
	r.count++
}

// room returns the last block, which has so many bytes free.
func (r *Records) room(size int) *[]byte {
	if n := len(r.blocks); n > 0 {
		free := cap(r.blocks[n-1]) - len(r.blocks[n-1])
		if free >= size {
			return &r.blocks[n-1]
		}
		r.unused += free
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

// DropLast takes back the latest records. If some of them cannot be read back from the disk, the commit fails.
func (r *Records) DropLast(count int) {
	for count > 0 {
		if len(r.blocks) == 0 {
			data := r.spill.takeLast()
			if data == nil {
				return
			}
			r.blocks = append(r.blocks, data)
		}
		last := &r.blocks[len(r.blocks)-1]
		var starts []int
		for rest := *last; len(rest) > 0; {
			starts = append(starts, len(*last)-len(rest))
			_, rest = firstPacked(rest)
		}
		dropped := min(count, len(starts))
		end := starts[len(starts)-dropped]
		count -= dropped
		r.count -= dropped
		r.bytes -= len(*last) - end
		*last = (*last)[:end]
		if end == 0 {
			r.recycle(*last)
			r.blocks = slices.Delete(r.blocks, len(r.blocks)-1, len(r.blocks))
		}
	}
}

// InMemory returns the bytes of the records that have not been spilled.
func (r *Records) InMemory() int { return r.bytes - r.spill.bytes() }

// Spill moves the records that are in memory to a temporary file in dir. After an error, the rest are still in memory.
func (r *Records) Spill(dir string) (err error) {
	if r.spill == nil {
		r.spill, err = newSpillFile(dir)
		if err != nil {
			return err
		}
	}
	moved := 0
	for _, data := range r.blocks {
		err = r.spill.add(data)
		if err != nil {
			break
		}
		r.recycle(data)
		moved++
	}
	r.blocks = slices.Delete(r.blocks, 0, moved)
	return err
}

// Err says that spilled records could not be read back, so the records must not be committed.
func (r *Records) Err() error {
	if r.spill == nil {
		return nil
	}
	return r.spill.err
}

// Close removes the temporary file, if there is one. It may follow a failed commit.
func (r *Records) Close() {
	if r.spill != nil {
		r.spill.close()
	}
}

// Reset forgets the records. It must not follow a failed commit, whose client may still read them.
func (r *Records) Reset() {
	for _, data := range r.blocks {
		r.recycle(data)
	}
	clear(r.blocks)
	r.Close()
	*r = Records{Spare: r.Spare, blocks: r.blocks[:0], topics: r.topics[:0], landings: r.landings[:0]}
}

func (r *Records) recycle(data []byte) {
	if cap(data) == blockSize {
		r.Spare.Put((*block)(data[:blockSize]))
	}
}

// all yields each record with its index. It ends early if [Records.Err] is set.
func (r *Records) all(yield func(int32, packed) bool) {
	var index int32
	spilled := r.spill.len()
	for i := range spilled + len(r.blocks) {
		var rest []byte
		if i < spilled {
			rest = r.spill.read(i)
		} else {
			rest = r.blocks[i-spilled]
		}
		if r.Err() != nil {
			return
		}
		for ; len(rest) > 0; index++ {
			var next packed
			next, rest = firstPacked(rest)
			if !yield(index, next) {
				return
			}
		}
	}
}

// topicOf names the topic of one of the records.
func (r *Records) topicOf(p packed) string { return r.topics[p.topic()] }
