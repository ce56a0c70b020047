package typedstore

import (
	"fmt"
	"reflect"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// AnyCodec is a serde bound to its place. It takes pointers to values of its Type.
type AnyCodec struct {
	Type    *record.Type
	serde   *record.Serde
	context serde.Context
	// scope, if set, hears of unreadable rows, and of their store's name.
	scope *Scope
	store string
}

// NewAnyCodec binds s, which is a serde of type t, to a context.
func NewAnyCodec(t *record.Type, s any, c serde.Context) *AnyCodec {
	return &AnyCodec{Type: t, serde: t.Serde(s), context: c}
}

// Encode appends a value's bytes to dst. The result is never nil, which would be null.
func (c *AnyCodec) Encode(dst []byte, from any) ([]byte, error) {
	return c.serde.Encode(&c.context, dst, from)
}

// Decode reads a value.
func (c *AnyCodec) Decode(data []byte, to any) error { return c.serde.Decode(&c.context, data, to) }

// Copy makes a value that shares no memory with the original that could be changed.
func (c *AnyCodec) Copy(to, from any) error {
	if c.Type.Clone != nil {
		c.Type.Clone(to, from)
		return nil
	}
	data, err := c.Encode(nil, from)
	if err != nil {
		return err
	}
	return c.Decode(data, to)
}

// Store is an [AnyKV], an [AnyWindows] or an [AnyVersioned].
type Store interface {
	// CheckTypes returns an error unless the store has keys and values of these types.
	CheckTypes(key, value reflect.Type) error
}

func checkTypes(keys, values *AnyCodec, key, value reflect.Type) error {
	if keys.Type.Reflect == key && values.Type.Reflect == value {
		return nil
	}
	return fmt.Errorf("it maps %v to %v, not %v to %v", keys.Type.Reflect, values.Type.Reflect, key, value)
}
