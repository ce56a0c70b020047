package postgres

import (
	"context"
	"errors"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/streams"
)

// Mirror returns a sink that keeps one row for each key: it upserts each value, and deletes
// the row at a tombstone. The table's name is written as in SQL, such as sales."Daily Totals".
//
// Each exported field of a struct key or value goes to the column of its name, whatever the
// case and underscores, or to the one that its `db` tag names; `db:"-"` leaves a field of the
// value out. A key or value that is not a struct needs [KeyColumns] or [ValueColumn].
//
// The table must have a primary key or a unique index on exactly the key's columns. That, the
// columns' types and the privileges are checked when a task starts, and a mistake stops the application.
func Mirror[K, V any](pool *pgxpool.Pool, table string, options ...SinkOption) streams.Sink[K, V] {
	return intoTable[K, V](tableSink{pool: pool, name: table, config: sinkConfigOf(options), mirror: true})
}

// Append returns a sink that adds a row for each record, by COPY. Names and columns are
// as for [Mirror], but the key is written only with [KeyColumns], and a tombstone is refused.
func Append[K, V any](pool *pgxpool.Pool, table string, options ...SinkOption) streams.Sink[K, V] {
	return intoTable[K, V](tableSink{pool: pool, name: table, config: sinkConfigOf(options)})
}

// Func returns a sink that calls write with each batch of a partition's records, and with
// the transaction that also stores the position. What write does through tx takes effect
// exactly once. It must not commit or roll back, or change or keep the records.
//
// Write is called for several partitions at once, and again for records whose transaction
// did not commit. An outage, a deadlock, a serialization failure and an error marked with
// serde.Retryable are retried. A mistake in the SQL or a missing privilege stops the
// application. Any other error is some record's fault, as with [streams.Refused].
func Func[K, V any](
	pool *pgxpool.Pool, write func(ctx context.Context, tx pgx.Tx, records []streams.Record[K, V]) error,
) streams.Sink[K, V] {
	return sink[K, V]{pool: pool, prepare: func(context.Context) (writer[K, V], error) {
		if write == nil {
			return writer[K, V]{}, setupError{errors.New("postgres.Func was given a nil function")}
		}
		return writer[K, V]{write: func(ctx context.Context, tx pgx.Tx, records []streams.Record[K, V]) error {
			return lend(ctx, tx, func(tx pgx.Tx) error { return write(ctx, tx, records) })
		}}, nil
	}}
}

func intoTable[K, V any](s tableSink) streams.Sink[K, V] {
	s.record = reflect.TypeFor[streams.Record[K, V]]()
	return sink[K, V]{pool: s.pool, prepare: func(ctx context.Context) (writer[K, V], error) {
		rows, checked, err := s.prepare(ctx)
		return writer[K, V]{checked: checked, write: func(ctx context.Context, tx pgx.Tx, records []streams.Record[K, V]) error {
			return rows.write(ctx, tx, reflect.ValueOf(records))
		}}, err
	}}
}

// sink is the typed shell of all three kinds.
type sink[K, V any] struct {
	pool *pgxpool.Pool
	// prepare checks the destination, and returns a writer that owns no partition yet.
	prepare func(context.Context) (writer[K, V], error)
}

var errNoPool = errors.New("the PostgreSQL sink was given a nil pool: open one with pgxpool.New")

func (s sink[K, V]) Positions(ctx context.Context, application, name string) (map[streams.SinkPartition]streams.SinkPosition, error) {
	if s.pool == nil {
		return nil, errNoPool
	}
	positions, err := readPositions(ctx, s.pool, application, name)
	return positions, markOutage(err)
}

func (s sink[K, V]) Open(ctx context.Context, partition streams.SinkPartition) (streams.SinkWriter[K, V], streams.SinkPosition, error) {
	var position streams.SinkPosition
	if s.pool == nil {
		return nil, position, errNoPool
	}
	// The checks come first, so that a start that is refused changes nothing.
	w, err := s.prepare(ctx)
	if err == nil {
		w.owner, position, err = takePartition(ctx, s.pool, partition)
	}
	if err != nil {
		return nil, position, markOutage(err)
	}
	return w, position, nil
}

type writer[K, V any] struct {
	owner   *partitionOwner
	checked checkedTable
	write   func(context.Context, pgx.Tx, []streams.Record[K, V]) error
}

func (w writer[K, V]) Write(ctx context.Context, batch streams.SinkBatch[K, V]) error {
	return w.owner.advance(ctx, batch.From, batch.Next, w.checked, func(tx pgx.Tx) error {
		if len(batch.Records) == 0 {
			return nil
		}
		return w.write(ctx, tx, batch.Records)
	})
}

// Close has nothing to free, since a connection is held for one call only.
func (writer[K, V]) Close() {}
