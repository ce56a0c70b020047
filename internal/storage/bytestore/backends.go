package bytestore

import (
	"bytes"

	"github.com/tidwall/btree"
)

// These interfaces are here to keep Pebble's and the
// B-tree's types out of State and Store: Go compiles the generic code behind a type
// again in every package that can reach it, which would cost each of them seconds.

type database interface {
	err() error
	get(id uint16, key []byte, scratch *[]byte) (Row, bool, error)
	// getOwn is a quicker get, for the state's own goroutine.
	getOwn(id uint16, key []byte, scratch *[]byte) (Row, bool, error)
	setLoading(bool)
	scan(id uint16, span Span) (rowCursor, error)
	// snapshot is scan for any goroutine. The rows of recent override those of older.
	snapshot(id uint16, span Span) (recent []Row, older rowCursor, err error)
	apply(log []Write, m manifest) error
	drop(ids []uint16, m manifest) error
	startFlush() error
	fitShare() error
	size() int64
	close() error
}

type rowCursor interface {
	next() (Row, bool)
	// failure tells a cursor that has failed from one that has finished.
	failure() error
	close()
}

type tree[T any] interface {
	Get(key T) (T, bool)
	Set(item T) (T, bool)
	Delete(key T) (T, bool)
	Ascend(from T, visit func(T) bool)
	Descend(from T, visit func(T) bool)
	Reverse(visit func(T) bool)
	Clear()
}

//go:noinline
func newOverlay() tree[pendingKey] {
	return btree.NewBTreeGOptions(func(a, b pendingKey) bool { return bytes.Compare(a.key, b.key) < 0 }, btree.Options{NoLocks: true})
}

// newMemory returns a tree with a lock, because any goroutine may read committed rows.
//
//go:noinline
func newMemory() tree[Row] {
	return btree.NewBTreeG(func(a, b Row) bool { return bytes.Compare(a.Key, b.Key) < 0 })
}
