package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace/millrace/internal/base/pgschema"
)

// The columns of an outbox that have fixed names.
const (
	outboxID      = "id"
	outboxHeaders = "headers"
	outboxTime    = "created_at"
)

// outboxColumns maps a table's columns to their types. A domain counts as the type that it is based on.
type outboxColumns map[string]string

func openOutbox(ctx context.Context, c outboxConfig) (*outboxTable, error) {
	rows, err := findTable(ctx, c.pool, c.table)
	if err != nil {
		return nil, err
	}
	if err := rows.checkDurable(); err != nil {
		return nil, err
	}
	columns, err := readOutboxColumns(ctx, c, rows)
	if err != nil {
		return nil, err
	}
	if err := columns.check(c, rows); err != nil {
		return nil, setupError{err}
	}
	if err := checkOutboxRules(ctx, c, rows); err != nil {
		return nil, err
	}
	leases, err := ensureTable(ctx, c.pool, pgschema.OutboxesName, pgschema.Outboxes)
	if err != nil {
		return nil, err
	}
	if err := leases.checkDurable(); err != nil {
		return nil, err
	}
	t := &outboxTable{pool: c.pool, topic: c.topic, name: rows.name, leases: leases.name, read: columns.query(c, rows)}
	return t, t.bind(ctx)
}

func readOutboxColumns(ctx context.Context, c outboxConfig, t table) (outboxColumns, error) {
	const query = `
		select a.attname::text, coalesce(b.typname, t.typname)::text
		from pg_attribute a join pg_type t on t.oid = a.atttypid left join pg_type b on b.oid = t.typbasetype
		where a.attrelid = $1::oid and a.attnum > 0 and not a.attisdropped`
	rows, _ := c.pool.Query(ctx, query, t.oid) // ForEachRow returns the error.
	columns := outboxColumns{}
	var name, kind string
	_, err := pgx.ForEachRow(rows, []any{&name, &kind}, func() error {
		columns[name] = kind
		return nil
	})
	return columns, err
}

func (columns outboxColumns) check(c outboxConfig, t table) error {
	contents := []string{"text", "varchar", "uuid", "json", "jsonb", "bytea"}
	var errs []error
	for _, wanted := range []struct {
		name  string
		types []string
		// ifMissing is the remedy, or empty for an optional column.
		ifMissing string
	}{
		{outboxID, []string{"int8", "int4"}, "add `id bigint generated always as identity primary key`"},
		{c.key, contents, "add it, or name the key's column with OutboxColumns"},
		{c.value, contents, "add it, or name the value's column with OutboxColumns"},
		{outboxHeaders, []string{"json", "jsonb"}, ""},
		{outboxTime, []string{"timestamptz"}, ""},
	} {
		kind, present := columns[wanted.name]
		switch {
		case !present && wanted.ifMissing != "":
			errs = append(errs, fmt.Errorf("table %s has no column %q: %s", t.name, wanted.name, wanted.ifMissing))
		case present && !slices.Contains(wanted.types, kind):
			errs = append(errs, fmt.Errorf("column %q of table %s has type %s: alter it to one of %v",
				wanted.name, t.name, kind, wanted.types))
		}
	}
	return errors.Join(errs...)
}

// checkOutboxRules refuses a table in which an id might not name one row, might be out of order, or might not be seen or deleted.
func checkOutboxRules(ctx context.Context, c outboxConfig, t table) error {
	const query = `
		select a.attnotnull and exists (
				select from pg_index i where i.indrelid = a.attrelid and i.indisunique and i.indisvalid
					and i.indnkeyatts = 1 and i.indkey[0] = a.attnum and i.indpred is null),
			coalesce((
				select s.seqrelid::regclass::text from pg_sequence s
				where (s.seqcache > 1 or s.seqincrement < 0 or s.seqcycle) and (
					s.seqrelid = pg_get_serial_sequence($2::text, a.attname::text)::regclass
					or s.seqrelid in ( -- The default may use a sequence that the column does not own.
						select d.refobjid from pg_attrdef f join pg_depend d on d.classid = 'pg_attrdef'::regclass and d.objid = f.oid
						where f.adrelid = a.attrelid and f.adnum = a.attnum and d.refclassid = 'pg_class'::regclass))
				limit 1), ''),
			has_table_privilege(a.attrelid, 'select') and has_table_privilege(a.attrelid, 'delete'),
			row_security_active(a.attrelid)
		from pg_attribute a where a.attrelid = $1::oid and a.attname = 'id'`
	var unique, permitted, filtered bool
	var unorderedSequence string
	if err := c.pool.QueryRow(ctx, query, t.oid, t.name).Scan(&unique, &unorderedSequence, &permitted, &filtered); err != nil {
		return err
	}
	switch {
	case !unique:
		return setupError{fmt.Errorf("an id may not name one row of table %s: run ALTER TABLE %[1]s ADD PRIMARY KEY (id)", t.name)}
	case unorderedSequence != "":
		return setupError{fmt.Errorf("sequence %s gives ids out of order: run ALTER SEQUENCE %[1]s CACHE 1 INCREMENT 1 NO CYCLE",
			unorderedSequence)}
	case !permitted:
		return setupError{fmt.Errorf("the pool's role may not read and delete rows: run GRANT SELECT, DELETE ON %s TO that role", t.name)}
	case filtered:
		return setupError{fmt.Errorf("row-level security could hide rows of table %s: disable it, or give the role BYPASSRLS", t.name)}
	}
	return nil
}

// query returns the statement that reads a batch. Its parameters are the limits on rows, on bytes, and on one row's bytes.
func (columns outboxColumns) query(c outboxConfig, t table) string {
	bytesOf := func(column string) string {
		quoted := pgx.Identifier{column}.Sanitize()
		switch columns[column] {
		case "":
			return "null::bytea"
		case "bytea":
			return quoted + "::bytea"
		default:
			return "convert_to(" + quoted + "::text, 'UTF8')"
		}
	}
	created := "null::timestamptz"
	if columns[outboxTime] != "" {
		created = outboxTime + "::timestamptz"
	}
	return fmt.Sprintf(`
		select id::bigint, size, case when size <= $3::bigint then k end, case when size <= $3::bigint then v end,
			case when size <= $3::bigint then h end, coalesce(t, now())
		from (
			select *, sum(size) over (order by id) - size as before
			from (
				select *, coalesce(length(k), 0)::bigint + coalesce(length(v), 0) + coalesce(length(h), 0) as size
				from (select id, %s as k, %s as v, %s as h, %s as t from %s order by id limit $1::bigint) oldest
			) measured
		) summed
		where before < $2::bigint order by id`, bytesOf(c.key), bytesOf(c.value), bytesOf(outboxHeaders), created, t.name)
}
