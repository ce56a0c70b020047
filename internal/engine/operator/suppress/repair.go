package suppress

import (
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// matchQueueToChanges gives each held change exactly one place in the queue. A commit that was torn under at-least-once can leave
// either row alone. It runs at every start, since the first release went on committing over such a tear.
func matchQueueToChanges(rows *bytestore.Store) error {
	// unqueued has the time of each change, by key. MaxHeld bounds it.
	unqueued := map[string]int64{}
	for row, err := range rows.Scan(bytestore.PrefixSpan([]byte{changePrefix})) {
		if err != nil {
			return err
		}
		unqueued[string(row.Key[1:])] = row.Time
	}
	for row, err := range rows.Scan(bytestore.PrefixSpan([]byte{queuePrefix})) {
		if err != nil {
			return err
		}
		key := string(recordKey(row.Key))
		if _, held := unqueued[key]; held {
			delete(unqueued, key)
		} else if err := rows.Delete(row.Key, row.Time); err != nil {
			return err
		}
	}
	for key, time := range unqueued {
		if err := rows.Put(queued{since: time, key: []byte(key)}.rowKey(), []byte{version}, time); err != nil {
			return err
		}
	}
	return nil
}
