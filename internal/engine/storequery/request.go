package storequery

import (
	"fmt"
	"math"
)

// The limits of a query.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
	MaxKeyBytes  = 32 << 10
	// MaxPageBytes ends a page after the row that passes it.
	MaxPageBytes = 1 << 20
	// maxExamined bounds the rows that one read passes over, as it holds up processing.
	maxExamined = 4000
)

// Latest is the Last of a request for current values.
const Latest = math.MaxInt64

// Request reads one partition of a store. Instances send it to each other as JSON,
// so its fields keep their names and meanings.
type Request struct {
	// App, Kind and Partitions let the receiver check that it has the same store.
	App        string `json:"application"`
	Store      string `json:"-"` // It travels in the path.
	Kind       string `json:"kind"`
	Partitions int32  `json:"partitions"`
	Partition  int32  `json:"partition"`

	// OneKey reads the rows of Key. Otherwise a store with no windows gives its keys
	// from From up to, but not including, To. An empty To is unbounded.
	OneKey bool   `json:"oneKey,omitzero"`
	Key    []byte `json:"key,omitempty"`
	From   []byte `json:"from,omitempty"`
	To     []byte `json:"to,omitempty"`
	// First and Last are a store.Period. Last is also the time of a version.
	First   int64 `json:"first,omitzero"`
	Last    int64 `json:"last"`
	Reverse bool  `json:"reverse,omitzero"`
	Limit   int   `json:"limit"`
	// Resume leaves out what an earlier read has covered.
	Resume *Resume `json:"resume,omitempty"`
	// StaleMillis lets a copy answer that was current no longer ago than that.
	StaleMillis int64 `json:"staleMillis,omitzero"`
	// Hold may delay the answer for the current row of one key.
	Hold *Hold `json:"hold,omitzero"`
}

// Resume starts a read at a place in the store's order, or just past it.
type Resume struct {
	At   []byte `json:"at"`
	Past bool   `json:"past,omitzero"`
}

// Result answers a [Request].
type Result struct {
	Rows []Row `json:"rows"`
	// More says that the read stopped early, having covered all up to Reached.
	More    bool   `json:"more,omitzero"`
	Reached []byte `json:"reached,omitempty"`
}

// Row is a stored row, whose bytes are its own.
type Row struct {
	// At is the row's place in the store's order.
	At    []byte `json:"at,omitempty"`
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
	Time  int64  `json:"time"`
	Start int64  `json:"start,omitzero"`
	End   int64  `json:"end,omitzero"`
}

func (r *Row) size() int { return len(r.At) + len(r.Key) + len(r.Value) }

// Check refuses a request that is past a limit.
func (r *Request) Check() error {
	if r.Limit < 1 || r.Limit > MaxLimit {
		return Invalid("the limit is %d: use 1 to %d", r.Limit, MaxLimit)
	}
	if r.StaleMillis < 0 {
		return Invalid("the staleness is %d ms: it cannot be negative", r.StaleMillis)
	}
	// The end of a range is its last key and one more byte.
	if size := max(len(r.Key), len(r.From), len(r.To)-1); size > MaxKeyBytes {
		return Invalid("a key of %d bytes is too long to query: the limit is %d", size, MaxKeyBytes)
	}
	return nil
}

// InvalidError is a query that can never be answered as it stands.
type InvalidError struct{ error }

// Invalid returns an [InvalidError].
func Invalid(format string, args ...any) error { return &InvalidError{fmt.Errorf(format, args...)} }

// Unwrap returns the cause.
func (e *InvalidError) Unwrap() error { return e.error }

// UnavailableError is a query that may well be answered soon.
type UnavailableError struct {
	Store string
	// Partition is -1 when the cause is not one partition's.
	Partition int32
	Reason    string
}

func (e *UnavailableError) Error() string {
	if e.Partition < 0 {
		return fmt.Sprintf("store %q is unavailable: %s: try again", e.Store, e.Reason)
	}
	return fmt.Sprintf("partition %d of store %q is unavailable: %s: try again", e.Partition, e.Store, e.Reason)
}

// Unavailable returns an [UnavailableError] for the request's partition.
func (r *Request) Unavailable(format string, args ...any) error {
	return &UnavailableError{Store: r.Store, Partition: r.Partition, Reason: fmt.Sprintf(format, args...)}
}
