package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// querier is a pool, a connection or a transaction.
type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// table is a relation as the catalog has it.
type table struct {
	oid uint32
	// name has the schema, and is quoted by the server wherever SQL needs that.
	name string
	// kind is pg_class.relkind: "r" for an ordinary table, and "p" for a partitioned one.
	kind string
	// logged is false if a crash would empty the table, or a partition of it.
	logged bool
}

var errNoTable = errors.New("does not exist")

// findTable resolves a name as SQL would. The name goes to the server as a value.
func findTable(ctx context.Context, q querier, name string) (table, error) {
	const query = `
		select c.oid, format('%I.%I', n.nspname, c.relname), c.relkind::text,
			c.relpersistence = 'p' and not exists (
				select from pg_partition_tree(c.oid) t join pg_class p on p.oid = t.relid where p.relpersistence <> 'p')
		from pg_class c join pg_namespace n on n.oid = c.relnamespace
		where c.oid = to_regclass($1::text)`
	const quoting = `write the name as in SQL, with double quotes if it has capitals or signs, as in sales."Daily Totals"`
	if !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
		return table{}, setupError{fmt.Errorf("%q is not the name of a table: %s", name, quoting)}
	}
	var t table
	err := q.QueryRow(ctx, query, name).Scan(&t.oid, &t.name, &t.kind, &t.logged)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return t, setupError{fmt.Errorf("table %q %w: create it, check the database and the search_path, or %s", name, errNoTable, quoting)}
	case hasState(err, "42601", "42602", "0A000"):
		return t, setupError{fmt.Errorf("%q is not the name of a table: %s: %w", name, quoting, err)}
	case err != nil:
		return t, fmt.Errorf("look up table %q: %w", name, withoutConfig(err))
	}
	return t, nil
}

// checkDurable refuses a relation whose rows would not commit, and last, together with a position.
func (t table) checkDurable() error {
	switch {
	case t.kind != "r" && t.kind != "p":
		return setupError{fmt.Errorf("%s is a view, a foreign table or some other relation: name an ordinary or partitioned table", t.name)}
	case !t.logged:
		return setupError{fmt.Errorf("table %s, or a partition of it, is unlogged, and a crash would empty it: "+
			"run ALTER TABLE %[1]s SET LOGGED", t.name)}
	}
	return nil
}

// ensureTable finds one of Millrace's own tables, and creates it if it is missing.
// It needs no privilege to create tables if the table is there.
func ensureTable(ctx context.Context, pool *pgxpool.Pool, name, ddl string) (table, error) {
	found, err := findTable(ctx, pool, name)
	if !errors.Is(err, errNoTable) {
		return found, err
	}
	// Two sessions that create a table at once collide, despite "if not exists".
	err = transact(ctx, pool, beginReadCommitted, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "select pg_advisory_xact_lock($1::bigint)", lockKey("create", name)); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, ddl)
		return err
	})
	switch {
	case err == nil:
		return findTable(ctx, pool, name)
	case transient(err):
		return table{}, fmt.Errorf("create table %s: %w", name, withoutConfig(err))
	default:
		return table{}, setupError{fmt.Errorf("table %s is missing, and cannot be created: "+
			"have the database's owner run the SQL that the command `postgres schema` prints: %w", name, withoutConfig(err))}
	}
}

// lockKey names an advisory lock. It is never negative, so that pg_locks shows it in two plain halves.
func lockKey(parts ...string) int64 {
	return int64(xxhash.Sum64String("millrace\x00"+strings.Join(parts, "\x00")) >> 1)
}
