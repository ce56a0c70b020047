// Package serde turns keys and values into the bytes that Kafka and the state
// stores hold, and back.
//
// The primitives write the same bytes as Java's serializers, so Go and Java
// applications can share topics. Avro, Protobuf, Debezium and the schema registry
// live in the packages beneath this one.
package serde

import (
	"context"
	"errors"
)

// Serde encodes and decodes values of one type.
//
// A Serde never sees a null: nullness travels beside the bytes, so empty data
// is an empty value. It must be safe for concurrent use. Keys are compared as
// bytes, so a Serde for keys must give equal values equal bytes.
type Serde[T any] interface {
	// Encode appends the bytes of v to dst and returns the longer slice.
	Encode(c Context, dst []byte, v T) ([]byte, error)
	// Decode reads a value from data. The value must not alias data, which
	// the caller reuses.
	Decode(c Context, data []byte) (T, error)
}

// Context tells a Serde where the bytes belong. The zero value is valid.
type Context struct {
	// Topic is the topic that holds the bytes. For a store it is the changelog.
	Topic string
	// Internal is true when the application made Topic for its own use, as a
	// changelog or a repartition topic.
	Internal bool
	// IsKey is true for a key and false for a value.
	IsKey bool
	// Headers are the record's headers, for reading only. Stores keep none.
	Headers []Header

	ctx context.Context
}

// Context returns a context that ends when the work is no longer wanted. It is never nil.
func (c Context) Context() context.Context {
	if c.ctx == nil {
		return context.Background()
	}
	return c.ctx
}

// WithContext returns a copy whose [Context.Context] is ctx.
func (c Context) WithContext(ctx context.Context) Context {
	c.ctx = ctx
	return c
}

// Header is one header of a record. A nil Value is null.
type Header struct {
	Key   string
	Value []byte
}

type retryableError struct{ error }

func (e retryableError) Unwrap() error { return e.error }

// Retryable marks a failure as an outage, not bad data. The record is tried again
// until it passes, whatever the error policy says: it is never skipped or
// dead-lettered. Serdes and processing functions may both use it. It returns nil for nil.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return retryableError{err}
}

// IsRetryable reports whether err is or wraps an error from [Retryable].
func IsRetryable(err error) bool {
	_, ok := errors.AsType[retryableError](err)
	return ok
}
