package record

import "github.com/millrace/millrace/serde"

// Ref is a [Record] or a [Change] as code that is not generic sees it. Whoever is given
// one must not change it or keep it: its maker reuses it, and all that it points to.
type Ref struct {
	// Key is a *K and Value a *V. Where one is null, it must not be read.
	Key, Value any
	Time       int64
	Headers    []serde.Header
	NullKey    bool
	NullValue  bool
	Superseded bool
	// Old is a *V in a change that has an old value, and otherwise nil.
	Old any
}

// RefTo returns a Ref that points into r.
func RefTo[K, V any](r *Record[K, V]) *Ref {
	return &Ref{Key: &r.Key, Value: &r.Value, Time: r.Time, Headers: r.Headers, NullKey: r.NullKey, NullValue: r.NullValue}
}

// Deref returns the record that ref stands for.
func Deref[K, V any](ref *Ref) (r Record[K, V]) {
	r.Time = ref.Time
	r.Headers = ref.Headers
	r.NullKey = ref.NullKey
	r.NullValue = ref.NullValue
	if !ref.NullKey {
		r.Key = *ref.Key.(*K)
	}
	if !ref.NullValue {
		r.Value = *ref.Value.(*V)
	}
	return r
}
