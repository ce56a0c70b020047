package timequeue

import (
	"fmt"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// Committed returns a key's committed time in a queue's store. Any goroutine may call it.
func Committed(queue *bytestore.Store, key []byte) (int64, bool, error) {
	m, found, err := committedMark(queue, key)
	return m.time, found, err
}

func committedMark(queue *bytestore.Store, key []byte) (mark, bool, error) {
	row, found, err := queue.GetCommitted(append([]byte{markPrefix}, key...), new([]byte))
	if err != nil || !found {
		return mark{}, false, err
	}
	m, err := markValues{}.Decode(serde.Context{}, row.Value)
	if err != nil {
		return mark{}, false, fmt.Errorf("store %q: %w", queue.Name, err)
	}
	return m, true, nil
}
