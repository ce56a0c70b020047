package record

import "github.com/millrace/millrace/serde"

// Envelope is what a tracer sees of a record of any type.
type Envelope struct {
	// Key is nil for a null key.
	Key  any
	Time int64
	// Headers points into the record. Others share the slice, so it may be replaced
	// but not changed.
	Headers *[]serde.Header
	// Update marks a change to a table.
	Update bool
}

// Envelope returns the record's envelope.
func (r *Record[K, V]) Envelope() Envelope {
	e := Envelope{Time: r.Time, Headers: &r.Headers}
	if !r.NullKey {
		e.Key = r.Key
	}
	return e
}

// Envelope returns the change's envelope.
func (c *Change[K, V]) Envelope() Envelope {
	e := c.Record.Envelope()
	e.Update = true
	return e
}
