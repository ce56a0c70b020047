// Package offsetmeta encodes the metadata of a committed offset: the partition's time, and
// named numbers. The bytes are those of Kafka Streams. Numbers that would not fit the broker's
// limit in that form follow in packed tables. Any package may call it.
package offsetmeta

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
)

// version is Java's: a partition time, then named numbers. Its version 1
// has only the time.
const version = 2

// Sizes in Java's form.
const (
	// timeEnd follows the version and the partition time, and headerSize the count of entries.
	timeEnd    = 1 + 8
	headerSize = timeEnd + 4
	// entryOverhead is a name's length, and a value.
	entryOverhead = 4 + 8
)

// The entries that a shell may add to any offset's metadata.
const (
	// StampEntry repeats the offset, after a takeover.
	StampEntry = "#at"
	// These say how far an input has come in a redrive.
	RedriveRequestEntry  = "#redrive-order"
	RedrivePositionEntry = "#redrive"
	RedriveFedEntry      = "#redriven"
	// MutedLettersEntry counts the dead letters that a shadow's task has not written.
	MutedLettersEntry = "#muted-letters"
	// These answer an order. They are there only while one lasts, and so take their room from the changelogs' ends.
	OrderEntry      = "#order"
	StagesLeftEntry = "#stages"
	SettledEntry    = "#settled"
)

// changelogMark is in the name of a changelog's entry, packed or not, and in no other.
const changelogMark = "@"

// ChangelogEntry names the entry with the end of a store's changelog. It goes by
// the topic's id, as offsets mean nothing in a mirrored copy.
func ChangelogEntry(clusterID, store string, topicID [16]byte) string {
	if topicID == [16]byte{} { // Brokers before Kafka 2.8 give none.
		sum := sha256.Sum256([]byte(clusterID + "/" + store))
		topicID = [16]byte(sum[:])
	}
	return changelogMark + base64.RawURLEncoding.EncodeToString(topicID[:])
}

// LostEnd takes the place of the end of a changelog that is known to have lost records. No log
// reaches it, so every release refuses the changelog as too short, however far it has grown again.
const LostEnd = 1 << 62

func isChangelogEntry(name string) bool { return strings.Contains(name, changelogMark) }

// IsShellEntry reports whether an entry is a place in some topic, such as a changelog's
// end or a redrive's position, and no number of a task's.
func IsShellEntry(name string) bool { return isChangelogEntry(name) || strings.HasPrefix(name, "#") }

// Encode returns the metadata that holds a partition time and entries. Give it a task's
// numbers as [Pack] returns them. The changelogs' ends take the room that is left.
func Encode(partitionTime int64, entries map[string]int64) string {
	data := encode(partitionTime, entries)
	if len(data) > capacity {
		data = encodeWithPackedEnds(partitionTime, entries)
	}
	return base64.StdEncoding.EncodeToString(data)
}

func encode(partitionTime int64, entries map[string]int64) []byte {
	data := binary.BigEndian.AppendUint64([]byte{version}, uint64(partitionTime))
	if len(entries) == 0 {
		return data
	}
	tables, plain := tabulate(entries)
	data = binary.BigEndian.AppendUint32(data, uint32(len(plain)))
	for _, name := range plain {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(name))), name...)
		data = binary.BigEndian.AppendUint64(data, uint64(entries[name]))
	}
	if len(tables) > 0 {
		data = append(data, tablesMarker...)
	}
	for _, t := range tables {
		data = t.appendTo(data)
	}
	return data
}

// Add returns an offset's metadata with more entries, which are
// the shell's own. A task ignores them.
func Add(text string, entries map[string]int64) string {
	if len(entries) == 0 {
		return text
	}
	all := Numbers{entries: maps.Clone(entries)}
	partitionTime := all.Merge(text)
	return Encode(partitionTime, all.entries)
}

// Numbers holds the entries of some offsets' metadata. It is no plain map, because
// a packed entry is not stored under its name. The zero value is empty.
type Numbers struct{ entries map[string]int64 }

// NumbersOf is the inverse of [Numbers.Entries].
func NumbersOf(entries map[string]int64) Numbers { return Numbers{entries: entries} }

// Decode returns an offset's partition time and numbers.
func Decode(text string) (partitionTime int64, numbers Numbers) {
	partitionTime = numbers.Merge(text)
	return partitionTime, numbers
}

// Merge adds an offset's entries, where the larger value wins, and returns its
// partition time. Text that other tools wrote reads as no time.
func (n *Numbers) Merge(text string) (partitionTime int64) {
	if n.entries == nil {
		n.entries = map[string]int64{}
	}
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(data) < timeEnd || data[0] != 1 && data[0] != version {
		return record.NoTime
	}
	rest := data[min(len(data), headerSize):]
	for len(rest) >= entryOverhead {
		size := binary.BigEndian.Uint32(rest)
		if uint64(size) > uint64(len(rest)-entryOverhead) {
			break
		}
		keepLarger(n.entries, string(rest[4:4+size]), int64(binary.BigEndian.Uint64(rest[4+size:])))
		rest = rest[entryOverhead+size:]
	}
	if packed, found := bytes.CutPrefix(rest, []byte(tablesMarker)); found {
		for _, t := range parseTables(packed) {
			t.addTo(n.entries)
		}
	}
	return int64(binary.BigEndian.Uint64(data[1:]))
}

func keepLarger(entries map[string]int64, name string, value int64) {
	if old, has := entries[name]; !has || value > old {
		entries[name] = value
	}
}

// Get returns the number of a name, whether or not it was packed.
func (n Numbers) Get(name string) (value int64, found bool) {
	plain, hasPlain := n.entries[name]
	packed, hasPacked := n.entries[packedName(name)]
	// Both are there only if the offsets come from different commits.
	if hasPacked && (!hasPlain || packed > plain) {
		return packed, true
	}
	return plain, hasPlain
}

// Value is [Numbers.Get] for a number that is zero unless it was committed.
func (n Numbers) Value(name string) int64 {
	value, _ := n.Get(name)
	return value
}

// Entries returns the entries as they are stored, for a caller that passes them on
// to [Encode] or [Unpack]. A lookup in it misses those that are packed.
func (n Numbers) Entries() map[string]int64 { return n.entries }
