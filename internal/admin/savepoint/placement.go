package savepoint

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/topology"
)

// The kinds of store that hold users' keys and values as they are.
const (
	KeyValue = "key-value"
	Window   = "window"
	Session  = "session"
)

const (
	timeSize     = 8
	sequenceSize = 4
)

// recordKeys finds, for each kind of store that can be rerouted, the record's key
// within a changelog key. It returns nil for one that does not fit.
var recordKeys = map[string]func([]byte) []byte{
	KeyValue:      func(key []byte) []byte { return key },
	Window:        dropSuffix(timeSize + sequenceSize),
	"join-window": dropSuffix(timeSize + sequenceSize),
	Session:       dropSuffix(2 * timeSize),
	"timers":      queuedKey,
	"ttl":         queuedKey,
	"suppress":    queuedKey,
	"deduplication": func(key []byte) []byte {
		return sized(after(key, 1+timeSize))
	},
	operator.VersionedKind: func(key []byte) []byte {
		switch string(key[:min(1, len(key))]) {
		case "\x01":
			return key[1:]
		case "\x02":
			return sized(key[1:])
		}
		return after(key, 1+timeSize)
	},
}

func dropSuffix(size int) func([]byte) []byte {
	return func(key []byte) []byte {
		if len(key) < size {
			return nil
		}
		return key[:len(key)-size]
	}
}

func after(key []byte, size int) []byte {
	if len(key) < size {
		return nil
	}
	return key[size:]
}

func sized(data []byte) []byte {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil
	}
	return data[n : n+int(size)]
}

func queuedKey(key []byte) []byte {
	if len(key) > 0 && key[0] == 't' {
		return after(key, 1+timeSize)
	}
	return after(key, 1)
}

// Placer finds where the default partitioner puts keys. It is not safe for concurrent use.
type Placer struct {
	recordKey func([]byte) []byte
	partly    operator.PartlyHashed
}

// StorePlacer returns the placer of a store's changelog keys, or nil if its kind
// has rows that belong to a task and not to a key.
func StorePlacer(def *topology.Store, kind string) *Placer {
	if recordKeys[kind] == nil {
		return nil
	}
	partly, _ := Encoding(def, "keys").Instance.(operator.PartlyHashed)
	return &Placer{recordKey: recordKeys[kind], partly: partly}
}

// TopicPlacer returns the placer of a source's keys.
func TopicPlacer(source *topology.Source) *Placer {
	partly, _ := source.KeySerde.(operator.PartlyHashed)
	return &Placer{recordKey: recordKeys[KeyValue], partly: partly}
}

// Place returns the partition, out of count, of a key that is not null.
func (p *Placer) Place(key []byte, count int32) (int32, error) {
	hashed := p.recordKey(key)
	if hashed == nil {
		return 0, fmt.Errorf("the key %.40q does not fit the kind of store", key)
	}
	if p.partly != nil {
		hashed = p.partly.HashedBytes(hashed)
	}
	return record.Partition(hashed, count), nil
}

// Encoding returns how a store's "keys" or "values" are written, or the zero value.
func Encoding(def *topology.Store, what string) topology.Encoding {
	encodings := cmp.Or(def.Declarer, def.Owner).Encodings
	if i := slices.IndexFunc(encodings, func(e topology.Encoding) bool { return e.What == what }); i >= 0 {
		return encodings[i]
	}
	return topology.Encoding{}
}

// Drivers returns the sources whose records reach the steps that write a store.
func Drivers(def *topology.Store) (sources []*topology.Node) {
	for _, n := range def.Owner.Subtopology.Nodes {
		if slices.Contains(n.Stores, def) {
			sources = append(sources, n.Drivers...)
		}
	}
	return sources
}

// CustomPlaced reports whether a function, and not their hash, brings keys to a store's tasks.
func CustomPlaced(def *topology.Store) bool {
	return slices.ContainsFunc(Drivers(def), func(n *topology.Node) bool { return n.Source.CustomPartitioned })
}

// RecordKey returns the key inside a changelog key of a window or session store.
func RecordKey(kind string, key []byte) []byte { return recordKeys[kind](key) }

// WindowPlace returns the start of a window's changelog key, or the end of a session's.
func WindowPlace(kind string, key []byte) int64 {
	return int64(binary.BigEndian.Uint64(key[len(RecordKey(kind, key)):]))
}

// FedBy reports whether a topic's records reached the store.
func (s Store) FedBy(topic string) bool {
	return slices.ContainsFunc(s.Inputs, func(input string) bool {
		if !strings.HasPrefix(input, "^") {
			return input == topic
		}
		matched, _ := regexp.MatchString(input, topic)
		return matched
	})
}
