package record

import "github.com/twmb/franz-go/pkg/kgo"

// Hasher places keys as Java's default partitioner does. It is not safe for
// concurrent use.
type Hasher struct {
	murmur2 kgo.TopicPartitioner
	probe   kgo.Record
}

// Partition returns the partition, out of count, for a key that is not null.
func (h *Hasher) Partition(key []byte, count int32) int32 {
	if h.murmur2 == nil {
		h.murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")
	}
	h.probe.Key = key
	return int32(h.murmur2.Partition(&h.probe, int(count)))
}
