package txn

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
)

// packed is one record of [Records]: a prefix of fixed size, the key, the value, and any headers. Fixed
// fields take a few more bytes than varints, and far less time. These bytes never outlive the process.
type packed []byte

// Places in the prefix. A length of -1 is null.
const (
	topicAt       = 0
	partitionAt   = 4
	timeAt        = 8
	keyLengthAt   = 16
	valueLengthAt = 20
	sizeAt        = 24
	prefixSize    = 28

	// headerPrefixSize is the lengths of a header's key and value.
	headerPrefixSize = 8
)

func packedSize(r *record.Raw) int {
	size := prefixSize + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerPrefixSize + len(h.Key) + len(h.Value)
	}
	return size
}

// pack fills p, whose length is the record's packedSize.
func pack(p packed, topic, partition int32, r *record.Raw) {
	prefix := p[:prefixSize]
	prefix.putInt32(topicAt, topic)
	prefix.putInt32(partitionAt, partition)
	binary.LittleEndian.PutUint64(prefix[timeAt:], uint64(r.Time))
	prefix.putInt32(keyLengthAt, nullableLength(r.Key))
	prefix.putInt32(valueLengthAt, nullableLength(r.Value))
	prefix.putInt32(sizeAt, int32(len(p)))
	at := prefixSize
	at += copy(p[at:], r.Key)
	at += copy(p[at:], r.Value)
	for _, h := range r.Headers {
		p.putInt32(at, int32(len(h.Key)))
		p.putInt32(at+4, nullableLength(h.Value))
		at += headerPrefixSize
		at += copy(p[at:], h.Key)
		at += copy(p[at:], h.Value)
	}
}

func nullableLength(data []byte) int32 {
	if data == nil {
		return -1
	}
	return int32(len(data))
}

// firstPacked splits the first record off a block.
func firstPacked(block []byte) (first packed, rest []byte) {
	size := packed(block).int32(sizeAt)
	return block[:size], block[size:]
}

func (p packed) putInt32(at int, value int32) { binary.LittleEndian.PutUint32(p[at:], uint32(value)) }

func (p packed) int32(at int) int32 { return int32(binary.LittleEndian.Uint32(p[at:])) }

// bytes returns the bytes at start whose length is at lengthAt.
func (p packed) bytes(start, lengthAt int) []byte {
	length := int(p.int32(lengthAt))
	if length < 0 {
		return nil
	}
	return p[start : start+length : start+length]
}

// topic returns the index of the record's topic in its [Records].
func (p packed) topic() int32 { return p.int32(topicAt) }

func (p packed) partition() int32 { return p.int32(partitionAt) }

func (p packed) key() []byte { return p.bytes(prefixSize, keyLengthAt) }

func (p packed) isTombstone() bool { return p.int32(valueLengthAt) < 0 }

// unpack sets all that the client reads of a record, which may have been produced before. Its bytes stay in p.
func (p packed) unpack(topic string, r *kgo.Record) {
	key := p.key()
	value := p.bytes(prefixSize+len(key), valueLengthAt)
	r.Key = key
	r.Value = value
	r.Topic = topic
	r.Partition = p.partition()
	r.Timestamp = time.UnixMilli(int64(binary.LittleEndian.Uint64(p[timeAt:])))
	r.Context = nil
	r.Headers = nil
	for at := prefixSize + len(key) + len(value); at < len(p); {
		name := p.bytes(at+headerPrefixSize, at)
		content := p.bytes(at+headerPrefixSize+len(name), at+4)
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(name), Value: content})
		at += headerPrefixSize + len(name) + len(content)
	}
}
