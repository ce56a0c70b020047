// Package offsetmeta encodes the metadata of a committed offset: the partition's time, and
// named numbers. The bytes are those of Kafka Streams. Any package may call it.
package offsetmeta

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
)

// version is Java's: a partition time, then named numbers. Its version 1
// has only the time.
const version = 2

// The entries that a shell may add to any offset's metadata.
const (
	// StampEntry repeats the offset, after a takeover.
	StampEntry = "#at"
	// These say how far an input has come in a redrive.
	RedriveRequestEntry  = "#redrive-order"
	RedrivePositionEntry = "#redrive"
	RedriveFedEntry      = "#redriven"
)

// ChangelogEntry names the entry with the end of a store's changelog. It goes by
// the topic's id, as offsets mean nothing in a mirrored copy.
func ChangelogEntry(clusterID, store string, topicID [16]byte) string {
	if topicID == [16]byte{} { // Brokers before Kafka 2.8 give none.
		sum := sha256.Sum256([]byte(clusterID + "/" + store))
		topicID = [16]byte(sum[:])
	}
	return "@" + base64.RawURLEncoding.EncodeToString(topicID[:])
}

// IsShellEntry reports whether an entry is a place in some topic, such as a changelog's
// end or a redrive's position, and no number of a task's.
func IsShellEntry(name string) bool {
	return strings.HasPrefix(name, "@") || strings.HasPrefix(name, "#")
}

// Encode returns the metadata that holds a partition time and named numbers.
func Encode(partitionTime int64, named map[string]int64) string {
	data := binary.BigEndian.AppendUint64([]byte{version}, uint64(partitionTime))
	if len(named) > 0 {
		data = binary.BigEndian.AppendUint32(data, uint32(len(named)))
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(name))), name...)
		data = binary.BigEndian.AppendUint64(data, uint64(named[name]))
	}
	return base64.StdEncoding.EncodeToString(data)
}

// MergeInto returns the partition time and adds the named numbers to into,
// where the larger value wins. Text that other tools wrote reads as no time.
func MergeInto(text string, into map[string]int64) int64 {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(data) < 9 || data[0] != 1 && data[0] != version {
		return record.NoTime
	}
	partitionTime := int64(binary.BigEndian.Uint64(data[1:]))
	for rest := data[min(len(data), 13):]; len(rest) >= 12; {
		size := binary.BigEndian.Uint32(rest)
		if uint64(size) > uint64(len(rest)-12) {
			break
		}
		name, value := string(rest[4:4+size]), int64(binary.BigEndian.Uint64(rest[4+size:]))
		if old, ok := into[name]; !ok || value > old {
			into[name] = value
		}
		rest = rest[12+size:]
	}
	return partitionTime
}

// Add returns an offset's metadata with more named numbers, which are
// the shell's own. A task ignores them.
func Add(text string, numbers map[string]int64) string {
	if len(numbers) == 0 {
		return text
	}
	all := maps.Clone(numbers)
	return Encode(MergeInto(text, all), all)
}

// Decode returns an offset's partition time and named numbers.
func Decode(text string) (partitionTime int64, numbers map[string]int64) {
	numbers = map[string]int64{}
	return MergeInto(text, numbers), numbers
}
