package record

import "encoding/binary"

// Partition returns the partition, out of count, in which Java's default partitioner puts a key that is not null.
func Partition(key []byte, count int32) int32 {
	return int32(murmur2(key)&0x7fffffff) % count
}

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed. The engine imports no Kafka client, so
// it has this of its own; a test holds it to franz-go's.
func murmur2(data []byte) uint32 {
	const (
		seed       = 0x9747b28c
		multiplier = 0x5bd1e995
	)
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * multiplier
		word ^= word >> 24
		hash = hash*multiplier ^ word*multiplier
	}
	if len(data) > 0 {
		for i, b := range data {
			hash ^= uint32(b) << (8 * i)
		}
		hash *= multiplier
	}
	hash ^= hash >> 13
	hash *= multiplier
	return hash ^ hash>>15
}
