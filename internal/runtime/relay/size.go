package relay

import (
	"cmp"

	"github.com/millrace/millrace/internal/base/outbox"
)

const (
	batchBytes          = 1 << 20
	firstRows, mostRows = 256, 8192
)

// batchSize is the number of rows to ask for. The database measures every one of them to apply the limit on bytes,
// so the number follows what has fitted. The zero value is ready.
type batchSize struct{ limit int }

func (b *batchSize) rows() int { return cmp.Or(b.limit, firstRows) }

// noteRead reports whether a read ended for want of rows, and not at a limit.
func (b *batchSize) noteRead(rows []outbox.Row) (emptied bool) {
	bytes := 0
	for i := range rows {
		bytes += rows[i].Bytes
	}
	switch {
	case bytes >= batchBytes:
		b.limit = min(len(rows)+1, mostRows)
	case len(rows) == b.rows():
		b.limit = min(2*len(rows), mostRows)
	default:
		return true
	}
	return false
}

// noteRejected halves a batch that the broker has refused, until the row at fault is alone.
func (b *batchSize) noteRejected(rows int) { b.limit = max(rows/2, 1) }
