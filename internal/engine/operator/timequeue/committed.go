package timequeue

import (
	"fmt"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// Committed returns a key's committed time in a queue's store. Any goroutine may call it.
func Committed(queue *bytestore.Store, key []byte) (int64, bool, error) {
	row, found, err := queue.GetCommitted(append([]byte{markPrefix}, key...), new([]byte))
	if err != nil || !found {
		return 0, false, err
	}
	m, err := markValues{}.Decode(serde.Context{}, row.Value)
	if err != nil {
		return 0, false, fmt.Errorf("store %q: %w", queue.Name, err)
	}
	return m.time, true, nil
}
