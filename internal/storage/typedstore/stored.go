package typedstore

import (
	"fmt"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/serde"
)

// DecodeStored is Decode for bytes that a store has held. An error is no fault of the record in hand, so no policy may skip it.
func (c *AnyCodec) DecodeStored(data []byte, to any) (err error) {
	defer c.blameStore(&err)
	return c.Decode(data, to)
}

// ReportTo makes the codec note each unreadable row of a store in a scope. Only the task's goroutine may use it then.
func (c *AnyCodec) ReportTo(scope *Scope, store string) *AnyCodec {
	c.store = store
	c.scope = scope
	return c
}

// blameStore marks a serde's error, or its panic, as the stored row's fault. It must be deferred directly.
func (c *AnyCodec) blameStore(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("the serde panicked: %v", value)
	}
	if *err == nil || serde.IsRetryable(*err) {
		return
	}
	*err = fatal.Mark(fmt.Errorf("%w: run a release whose serde reads what is stored, or convert the rows in a savepoint", *err))
	if c.scope != nil {
		c.scope.UnreadableRow = fmt.Errorf("store %q: %w", c.store, *err)
	}
}
