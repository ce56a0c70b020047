package topology

import "encoding/binary"

// StoreKind is what tools outside an operator may know of its stores. Each operator
// declares its kinds in its state.go. With only a name, a kind allows nothing.
type StoreKind struct {
	// Kind is the name that the meta topic and savepoints record, such as "key-value".
	Kind string
	// RecordKey finds the record's key within a changelog key, and returns nil for one
	// that does not fit. A kind needs it to be rescaled by key.
	RecordKey func(changelogKey []byte) []byte
	// Windowing says which times follow the record's key, in a kind that holds users' windows.
	Windowing Windowing
	Rescaling Rescaling
	Takeover  Takeover
	// Versioned kinds can be read as of an earlier time.
	Versioned bool
	// Queryable kinds can be read by interactive queries.
	Queryable bool
	// Editable kinds hold users' keys and values as they are, so a savepoint's rows can be read and changed.
	Editable bool
	// ForgetOrigin is set if a row's value names the input record that caused it. It returns
	// the value without that, if gone selects the record's topic.
	ForgetOrigin func(value []byte, gone func(topic string) bool) ([]byte, error)
}

// Windowing is the layout of the times at the end of a changelog key.
type Windowing int

const (
	// Unwindowed keys name no window.
	Unwindowed Windowing = iota
	// TimeWindows end with the window's start and a sequence number.
	TimeWindows
	// SessionWindows end with the session's end and its start.
	SessionWindows
)

// Rescaling says what a change in the number of tasks does with a store's rows.
type Rescaling int

const (
	// RescaleWhenDrained is for pending work that belongs to a task. The store must be empty.
	RescaleWhenDrained Rescaling = iota
	// RescaleByKey moves each row to the task that its record's key hashes to.
	RescaleByKey
	// RescaleNever is for lasting rows that name partitions. The store must be rebuilt.
	RescaleNever
)

// Takeover says what becomes of a store when the application takes over from Kafka Streams.
type Takeover int

const (
	// TakeoverWhenDrained is for a buffer: Java's must be empty or absent.
	TakeoverWhenDrained Takeover = iota
	// TakeoverChangelog says that Java's changelog has all that the store needs, in the same bytes.
	TakeoverChangelog
	// TakeoverNever is for a table that Java keeps in other bytes, and whose absence loses rows.
	TakeoverNever
)

// Windowed reports whether rows have a start and an end.
func (k StoreKind) Windowed() bool { return k.Windowing != Unwindowed }

// WindowPlace returns a window's start, or a session's end, from a changelog key of a Windowed kind.
func (k StoreKind) WindowPlace(changelogKey []byte) int64 {
	return int64(binary.BigEndian.Uint64(changelogKey[len(k.RecordKey(changelogKey)):]))
}

// KeyBefore returns all but the last size bytes of key, or nil if it has fewer.
func KeyBefore(key []byte, size int) []byte {
	if len(key) < size {
		return nil
	}
	return key[:len(key)-size]
}

// KeyAfter returns all but the first size bytes of key, or nil if it has fewer.
func KeyAfter(key []byte, size int) []byte {
	if len(key) < size {
		return nil
	}
	return key[size:]
}

// SizedKey returns the key that follows its length, a uvarint, or nil if data is too short.
func SizedKey(data []byte) []byte {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil
	}
	return data[n : n+int(size)]
}
