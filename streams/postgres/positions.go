package postgres

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/base/pgschema"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func readPositions(
	ctx context.Context, pool *pgxpool.Pool, application, name string,
) (map[streams.SinkPartition]streams.SinkPosition, error) {
	positions := map[streams.SinkPartition]streams.SinkPosition{}
	own, err := findTable(ctx, pool, pgschema.SinkPositionsName)
	if errors.Is(err, errNoTable) {
		return positions, nil
	}
	if err != nil {
		return nil, err
	}
	partition := streams.SinkPartition{Application: application, Name: name}
	var offset int64
	var checkpoint []byte
	query := "select topic_id, partition, next_offset, checkpoint from " + own.name + " where application = $1 and sink = $2"
	rows, _ := pool.Query(ctx, query, application, name)
	_, err = pgx.ForEachRow(rows, []any{&partition.TopicID, &partition.Partition, &offset, &checkpoint}, func() error {
		positions[partition] = streams.SinkPosition{Offset: offset, Checkpoint: string(checkpoint)}
		return nil
	})
	if err != nil {
		return nil, positionsError(withoutConfig(err))
	}
	return positions, nil
}

func positionsError(err error) error {
	if sqlState(err) == insufficientPrivilege {
		return fmt.Errorf("grant SELECT, INSERT and UPDATE on %s to the application's role: %w", pgschema.SinkPositionsName, err)
	}
	return fmt.Errorf("table %s: %w", pgschema.SinkPositionsName, err)
}

// partitionOwner may move one partition's position, until another takes the partition.
//
// Every transaction on a position first takes the partition's advisory lock. So a new owner
// waits for a commit of unknown outcome, and can tell which session is in its way.
type partitionOwner struct {
	pool      *pgxpool.Pool
	table     string
	partition streams.SinkPartition
	lock      int64
	// fence is random, and not a count: a database restored from a backup would give a count out twice.
	fence int64
}

// takePartition fences every earlier owner, and returns the stored position.
func takePartition(
	ctx context.Context, pool *pgxpool.Pool, partition streams.SinkPartition,
) (*partitionOwner, streams.SinkPosition, error) {
	if err := checkSearchPath(ctx, pool, partition); err != nil {
		return nil, streams.SinkPosition{}, err
	}
	own, err := ensureTable(ctx, pool, pgschema.SinkPositionsName, pgschema.SinkPositions)
	if err == nil {
		err = own.checkDurable()
	}
	if err != nil {
		return nil, streams.SinkPosition{}, err
	}
	o := &partitionOwner{
		pool: pool, table: own.name, partition: partition, fence: rand.Int64(),
		lock: lockKey("sink", own.name, partition.Application, partition.Name, partition.TopicID, strconv.Itoa(int(partition.Partition))),
	}
	position, err := o.setFence(ctx)
	if sqlState(err) == lockNotAvailable {
		if err := o.endPredecessor(ctx); err != nil {
			// Its idle timeout, or an administrator, may yet end it.
			return nil, position, serde.Retryable(fmt.Errorf("an earlier owner's session holds the partition, and could not be ended: "+
				"run all instances as one role, or grant pg_signal_backend: %w", withoutConfig(err)))
		}
		position, err = o.setFence(ctx)
	}
	if err != nil {
		return nil, position, positionsError(err)
	}
	return o, position, nil
}

const lockPartition = "select pg_advisory_xact_lock($1::bigint)"

// setFence gives an earlier owner's transaction a second to finish.
func (o *partitionOwner) setFence(ctx context.Context) (streams.SinkPosition, error) {
	upsert := "insert into " + o.table + ` (application, sink, topic_id, partition, fence) values ($1, $2, $3, $4, $5)
		on conflict (application, sink, topic_id, partition) do update set fence = excluded.fence
		returning next_offset, checkpoint`
	var offset int64
	var checkpoint []byte
	err := transact(ctx, o.pool, beginReadCommitted+"; set local lock_timeout = '1s'", func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, lockPartition, o.lock); err != nil {
			return err
		}
		p := o.partition
		return tx.QueryRow(ctx, upsert, p.Application, p.Name, p.TopicID, p.Partition, o.fence).Scan(&offset, &checkpoint)
	})
	return streams.SinkPosition{Offset: offset, Checkpoint: string(checkpoint)}, err
}

// endPredecessor ends the session that holds the partition's lock. No timeout of
// the server's ends one whose client froze or vanished in the middle of a COPY.
func (o *partitionOwner) endPredecessor(ctx context.Context) error {
	const terminate = `
		select pg_terminate_backend(pid) from pg_locks
		where locktype = 'advisory' and granted and objsubid = 1
			and database = (select oid from pg_database where datname = current_database())
			and classid::bigint = $1::bigint >> 32 and objid::bigint = $1::bigint & 4294967295`
	_, err := o.pool.Exec(ctx, terminate, o.lock)
	return err
}

// advance moves the position and runs write, in one transaction. Its error is marked as a sink's must be.
func (o *partitionOwner) advance(
	ctx context.Context, from int64, next streams.SinkPosition, checked checkedTable, write func(pgx.Tx) error,
) error {
	begin := beginReadCommitted
	if checked.name == "" {
		begin = beginAsConfigured // the user's own statements may need more
	}
	moved := false
	err := transact(ctx, o.pool, begin, func(tx pgx.Tx) error {
		if err := o.move(ctx, tx, from, next, checked); err != nil {
			return err
		}
		moved = true
		return write(tx)
	})
	switch {
	case err == nil:
		return nil
	case !moved:
		return markOutage(err)
	default:
		return markWriteError(err) // also of the commit, which checks deferred constraints
	}
}

// move takes one round trip.
func (o *partitionOwner) move(ctx context.Context, tx pgx.Tx, from int64, next streams.SinkPosition, checked checkedTable) error {
	update := "update " + o.table + ` set next_offset = $7, checkpoint = $8, updated_at = now()
		where application = $1 and sink = $2 and topic_id = $3 and partition = $4 and fence = $5 and next_offset = $6`
	p := o.partition
	var batch pgx.Batch
	var updated int64
	var layout string
	batch.Queue(lockPartition, o.lock)
	batch.Queue(update, p.Application, p.Name, p.TopicID, p.Partition, o.fence, from, next.Offset, []byte(next.Checkpoint)).
		Exec(func(tag pgconn.CommandTag) error {
			updated = tag.RowsAffected()
			return nil
		})
	if checked.name != "" {
		batch.Queue(checked.lockStatement())
		batch.Queue(layoutQuery, checked.name).QueryRow(func(row pgx.Row) error { return row.Scan(&layout) })
	}
	switch err := tx.SendBatch(ctx, &batch).Close(); {
	case sqlState(err) == undefinedTable:
		return serde.Retryable(err) // The next Open creates the positions again, or says which table is missing.
	case err != nil:
		return fmt.Errorf("begin a batch: %w", err)
	case updated == 0:
		return serde.Retryable(fmt.Errorf("the database no longer has this writer at offset %d: "+
			"another instance has taken the partition, or the database was restored", from))
	case layout != checked.layout:
		return serde.Retryable(fmt.Errorf("table %s has been altered, and will be checked again", checked.name))
	}
	return nil
}
