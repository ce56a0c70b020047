package topology

import "github.com/millrace/millrace/internal/storage/bytestore"

// Store describes a state store.
type Store struct {
	Name string
	StoreKind
	// Shape lists the parameters that give stored rows their meaning, such as a window's
	// size. It is recorded in the meta topic, where a change counts as unsafe.
	Shape    string
	InMemory bool
	Unlogged bool
	Keys     bytestore.KeyMapping
	Settings TopicSettings
	// Uncoalesced keeps the store from coalescing, for a step downstream whose lookups
	// must never be ahead of the changes that it has received.
	Uncoalesced bool
	// WritesOut says that the store is a table which a cut-over can have written out whole.
	WritesOut bool
	// KeyedByRecord is the promise that processors use the store only under the current record's key.
	KeyedByRecord bool
	// Lookup is a *storequery.Store, a type that this package cannot name, if the kind is Queryable.
	Lookup any
	// Windows is the zero value unless the kind is Windowed.
	Windows Windows

	// Declarer has the store's encodings. It may be outside the plan, and is nil for a global table.
	Declarer *Node
	// Owner is the first step that writes the store.
	Owner *Node
}

// Windows describes how time passes in a window or session store. Times are in milliseconds.
type Windows struct {
	// Clock names the clock by which the rows expire.
	Clock string
	// Advance is zero unless windows start only at its multiples.
	Advance int64
	Sliding bool
	// Lifetime is how far the clock must pass a window's start, or a session's end, to
	// close it. It is zero in a processor's store, whose windows never close.
	Lifetime int64
	// Final says that a window's result is forwarded only when it closes.
	Final bool
}

// CombinedSuffix follows a store's name in that of the topic which brings it partial results.
const CombinedSuffix = "-combined-repartition"
