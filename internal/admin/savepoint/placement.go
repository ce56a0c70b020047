package savepoint

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/topology"
)

// Placer finds where the default partitioner puts keys. It is not safe for concurrent use.
type Placer struct {
	recordKey func([]byte) []byte
	partly    operator.PartlyHashed
}

// StorePlacer returns the placer of a store's changelog keys, or nil if its kind
// is not rescaled by key.
func StorePlacer(def *topology.Store, kind topology.StoreKind) *Placer {
	if kind.Rescaling != topology.RescaleByKey {
		return nil
	}
	partly, _ := Encoding(def, "keys").Instance.(operator.PartlyHashed)
	return &Placer{recordKey: kind.RecordKey, partly: partly}
}

// TopicPlacer returns the placer of a source's keys.
func TopicPlacer(source *topology.Source) *Placer {
	partly, _ := source.KeySerde.(operator.PartlyHashed)
	return &Placer{recordKey: operator.KeyValueKind().RecordKey, partly: partly}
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
