package timequeue

import (
	"bytes"

	"github.com/millrace/millrace/internal/engine/task"
)

// Cursor remembers where a scan that runs in batches has got to. It goes back to
// the start if the work that moved it is undone.
type Cursor struct {
	key   []byte
	moves int64
	// kept counts the moves that were not undone.
	kept *task.Int64State
}

// NewCursor returns a cursor at the start.
func NewCursor(s *task.Step) *Cursor { return &Cursor{kept: s.LocalInt64(0)} }

// Get returns the key to go on from, or nil.
func (c *Cursor) Get() []byte {
	if c.kept.Get() != c.moves {
		return nil
	}
	return c.key
}

// Set moves the cursor to a copy of key.
func (c *Cursor) Set(key []byte) {
	c.key = bytes.Clone(key)
	c.moves++
	c.kept.Set(c.moves)
}
