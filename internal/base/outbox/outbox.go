// Package outbox says what a relay needs of a table whose rows it moves into a topic. It knows no database.
//
// Package streams/postgres implements it, a topology's sources carry it, and package runtime/relay calls it.
// An error that no retry can cure is marked with package fatal.
package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/internal/base/record"
)

// Source is a table that feeds a topic. It never changes.
type Source struct {
	// Table is the name that the user gave.
	Table, Topic string
	// Mistake is one in the declaration, for Build to report.
	Mistake error
	// Open checks the table, and binds it to the topic.
	Open func(ctx context.Context) (Table, error)
}

// PositionTopic names the topic that holds the position of a topic's relay. It is also the relay's transactional id.
func PositionTopic(topic string) string { return topic + "-outbox-position" }

// Position names a batch of rows. Both the database and Kafka keep that of the last one.
type Position struct {
	// Batch counts from one.
	Batch int64
	// Token is random, since a database that was restored would give the same numbers again.
	Token string
}

// Row is one row as a record. Its offset is not set.
type Row struct {
	ID int64
	record.Raw
	// Bytes is what the row counts for in [Limits].
	Bytes int
	// Problem says why the row cannot become a record.
	Problem error
}

// Limits bounds one read.
type Limits struct {
	Rows int
	// Bytes may be exceeded by the last row.
	Bytes int
	// RowBytes is the size above which a row is not read, and comes with a Problem.
	RowBytes int
}

// Table is an outbox that has passed its checks. It is safe for concurrent use.
type Table interface {
	// Acquire takes the lease if it has run out, or if it has the same holder. It returns nil if another has it.
	Acquire(ctx context.Context, holder string, length time.Duration) (Lease, error)
	// Read returns the committed rows with the lowest ids, in that order.
	Read(ctx context.Context, limits Limits) ([]Row, error)
	// Span returns the lowest and the highest id, if there are rows.
	Span(ctx context.Context) (lowest, highest int64, found bool, err error)
}

// Progress is what the database knows of the relay's work.
type Progress struct {
	// Cleared is the last batch whose rows have been deleted.
	Cleared Position
	// Claimed is nil, or the batch after that one. Kafka may or may not have it.
	Claimed *Position
	// FirstClaimed is the id of that batch's first row.
	FirstClaimed int64
}

// ErrLeaseLost says that another relay has taken the lease, or that the progress was changed from outside.
var ErrLeaseLost = errors.New("the lease on the outbox has been lost")

// Lease is one relay's right to claim rows, until another acquires it. It is safe for concurrent use.
type Lease interface {
	// Progress is as it was when the lease was acquired.
	Progress() Progress
	// Renew keeps others from acquiring the lease for its length.
	Renew(ctx context.Context) error
	// Release lets others acquire it at once.
	Release(ctx context.Context) error
	// Claim durably records the rows of the batch that follows the cleared one, in place of any earlier claim.
	Claim(ctx context.Context, cleared, next Position, ids []int64) error
	// Clear deletes the claimed batch's rows and makes it the cleared one, atomically.
	Clear(ctx context.Context, claimed Position) error
	// Realign returns the statement with which an operator drops the claim, and makes a position the cleared one.
	Realign(to Position) string
}
