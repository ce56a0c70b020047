package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/base/pgschema"
	"github.com/millrace/millrace/streams"
)

// positionsTable is a table of positions in some schema. The search path leads to one at most.
type positionsTable struct {
	Name   string
	OnPath bool
}

// checkSearchPath refuses a partition whose position the search path no longer leads to. It would start again from offset 0.
func checkSearchPath(ctx context.Context, pool *pgxpool.Pool, partition streams.SinkPartition) error {
	const query = `
		select format('%I.%I', n.nspname, c.relname), pg_table_is_visible(c.oid) is true
		from pg_class c join pg_namespace n on n.oid = c.relnamespace
		where c.relname = $1::name and c.relkind = 'r' and c.relpersistence = 'p'
			and has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
		order by 2 desc, 1`
	rows, _ := pool.Query(ctx, query, pgschema.SinkPositionsName)
	tables, err := pgx.CollectRows(rows, pgx.RowToStructByPos[positionsTable])
	if err != nil {
		return positionsError(withoutConfig(err))
	}
	for _, t := range tables {
		switch written, err := t.hasWritten(ctx, pool, partition); {
		case err != nil && transient(err):
			return positionsError(withoutConfig(err))
		case err != nil || !written: // Another schema's table may have been dropped just now.
		case t.OnPath:
			return nil
		default:
			return setupError{fmt.Errorf("the position of sink %q is in %s, which the search_path does not lead to, so its rows "+
				"would be written again: put the search_path back, or move the positions to the %s "+
				"that it does lead to, or delete them to start again",
				partition.Name, t.Name, pgschema.SinkPositionsName)}
		}
	}
	return nil
}

func (t positionsTable) hasWritten(ctx context.Context, pool *pgxpool.Pool, p streams.SinkPartition) (written bool, err error) {
	query := "select exists (select from " + t.Name +
		" where application = $1 and sink = $2 and topic_id = $3 and partition = $4 and next_offset > 0)"
	err = pool.QueryRow(ctx, query, p.Application, p.Name, p.TopicID, p.Partition).Scan(&written)
	return written, err
}
