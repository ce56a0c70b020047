package operator

import (
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/topology"
)

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind {
	return []topology.StoreKind{KeyValueKind(), versionedKind(), ttlKind()}
}

// KeyValueKind is the kind of a table's store, and of a processor's key-value store.
func KeyValueKind() topology.StoreKind {
	return topology.StoreKind{
		Kind:      storequery.KeyValue,
		RecordKey: func(key []byte) []byte { return key },
		Rescaling: topology.RescaleByKey,
		Takeover:  topology.TakeoverChangelog,
		Queryable: true,
		Editable:  true,
	}
}

// VersionedKind is the stored name of a versioned store's kind.
const VersionedKind = storequery.Versioned

func versionedKind() topology.StoreKind {
	return topology.StoreKind{
		Kind:      VersionedKind,
		Versioned: true,
		RecordKey: versionedRecordKey,
		Rescaling: topology.RescaleByKey,
		Takeover:  topology.TakeoverNever,
		Queryable: true,
	}
}

// versionedRecordKey reads the three sorts of row that typedstore.Versioned writes:
// a latest version, an earlier one, and an entry in the order of expiry.
func versionedRecordKey(key []byte) []byte {
	const latest, earlier, expiryHeader = 1, 2, 1 + 8
	switch {
	case len(key) > 0 && key[0] == latest:
		return key[1:]
	case len(key) > 0 && key[0] == earlier:
		return topology.SizedKey(key[1:])
	default:
		return topology.KeyAfter(key, expiryHeader)
	}
}

// historyClock names the clock by which a versioned store's history expires.
func historyClock(store string) string { return store + ":history" }

func ttlKind() topology.StoreKind {
	return topology.StoreKind{Kind: "ttl", RecordKey: timequeue.RecordKey, Rescaling: topology.RescaleByKey}
}

// indexedNumber names the number that is 1 once every row has an age. It merges to the
// least, so a task that takes rows with no age goes over them all.
func (a *TTLSpec) indexedNumber() string { return indexedNumber(a.def.Name, a.Domain) }

func indexedNumber(store string, domain timequeue.Domain) string {
	return agesStore(store) + ":" + domain.String()
}

// IndexedNumbers names the numbers that say, for either domain, that every row of a store has an age.
func IndexedNumbers(store string) []string {
	return []string{indexedNumber(store, timequeue.EventTime), indexedNumber(store, timequeue.WallClock)}
}

// agesStore names the store that holds the ages of another's rows.
func agesStore(store string) string { return store + "-ttl" }

// tableClock names the clock of a table's TTL on event time. A processor's store expires by the processor's.
func (a *TTLSpec) tableClock() string { return a.age.Name }
