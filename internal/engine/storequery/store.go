// Package storequery reads stores from outside their topology.
//
// A [Client] turns a query into a [Request] for each partition that may hold its
// rows, and merges their results into pages. A shell takes each request to a copy
// of the partition, where [Store.Read] answers it from committed bytes. Serdes run
// only at the client, so a read runs none of the user's code beside processing.
//
// Operators describe their stores here, the runtime and the test driver serve reads,
// and streams/query and streams/web are the clients.
package storequery

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// The stored names of the kinds of store that can be read.
const (
	KeyValue  = "key-value"
	Window    = "window"
	Session   = "session"
	Versioned = "versioned"
)

// Store says how to read a store. The step that declares the store fills it in.
type Store struct {
	*topology.Store
	Keys, Values Coding
	// Partitioning is nil when a key may be in any partition.
	Partitioning *Partitioning
	// Floor returns the earliest time that has not expired: of a row, of a window's
	// place, or of a history. It is nil when event time expires nothing.
	Floor func(Numbers) int64
	// Ages is the store that Outlived reads, for a TTL on the wall clock.
	Ages     *topology.Store
	Outlived func(ages *bytestore.Store, numbers Numbers, key []byte, now int64) (bool, error)
}

// Coding is a serde with its type taken off.
type Coding interface {
	Type() reflect.Type
	// Serde returns the serde.Serde inside.
	Serde() any
	Encode(c serde.Context, value any) ([]byte, error)
	Decode(c serde.Context, data []byte) (any, error)
}

// Numbers are those that a task has committed with its offsets. A standby has none.
type Numbers struct{ committed offsetmeta.Numbers }

// Get returns a number that a step has declared.
func (n Numbers) Get(step *topology.Node, name string) (value int64, found bool) {
	number, declared := step.Number(name)
	if !declared {
		return 0, false
	}
	return number.In(n.committed)
}

// Time returns the time of one of a step's clocks.
func (n Numbers) Time(step *topology.Node, clock string) int64 {
	if time, ok := n.Get(step, topology.ClockTime(clock)); ok {
		return time
	}
	return record.NoTime
}

// Of returns how a store is read, or nil for one that only its operator understands.
func Of(def *topology.Store) *Store {
	s, _ := def.Lookup.(*Store)
	return s
}

// Find returns the store of a name.
func Find(plan *topology.Plan, name string) (*Store, error) {
	var names []string
	for _, g := range plan.Subtopologies {
		for _, def := range g.Stores {
			switch s := Of(def); {
			case def.Name == name && !def.Queryable:
				return nil, fmt.Errorf("store %q is an operator's own %s store, which cannot be queried: "+
					"name a table or a processor's store", name, def.Kind)
			case def.Name == name:
				return s, nil
			case s != nil:
				names = append(names, def.Name)
			}
		}
	}
	slices.Sort(names)
	return nil, fmt.Errorf("the topology has no store %q: its stores are %q", name, names)
}

// Subtopology returns the sub-topology whose tasks hold the store.
func (s *Store) Subtopology() *topology.Subtopology { return s.Owner.Subtopology }
