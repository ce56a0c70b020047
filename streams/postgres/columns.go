package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// column is a table's column as the catalog has it. A domain is described by its base type.
type column struct {
	name string
	// quoted is the name for use in SQL.
	quoted string
	typ    columnType
	// fullType has any length or precision, and bareType has none. A cast to the first would cut
	// a long value short without a word, whereas an assignment to the column refuses it.
	fullType, bareType string
	// required means that a row is refused unless it gives a value.
	required  bool
	generated bool
	// foldsText means that a collation may hold different texts to be equal.
	foldsText bool
	enum      bool
}

// columnType is a type's OID and, for an array, its element's.
type columnType struct{ oid, element uint32 }

const columnsQuery = `
	with recursive domains (oid, base, typmod) as (
		select oid, typbasetype, typtypmod from pg_type where typtype = 'd'
		union all
		select d.oid, t.typbasetype, greatest(d.typmod, t.typtypmod) from domains d join pg_type t on t.oid = d.base and t.typtype = 'd'
	), bases as (
		select d.* from domains d join pg_type t on t.oid = d.base and t.typtype <> 'd'
	)
	select a.attname::text, quote_ident(a.attname), t.oid,
		case when t.typcategory = 'A' then coalesce(e.base, t.typelem) else 0::oid end,
		format_type(t.oid, greatest(a.atttypmod, b.typmod)), format_type(t.oid, -1),
		a.attnotnull and not a.atthasdef and a.attidentity = '' and declared.typdefault is null and not exists (
			select from pg_trigger where tgrelid = a.attrelid and tgtype & 7 = 7), -- before each insert, which may fill the column
		a.attgenerated <> '' or a.attidentity = 'a',
		a.attcollation <> 0 and exists (
			select from pg_collation c where not c.collisdeterministic and (c.oid = a.attcollation or exists (
				select from pg_index i where i.indrelid = a.attrelid and i.indisunique and c.oid = any (i.indcollation)))),
		t.typtype = 'e'
	from pg_attribute a
		join pg_type declared on declared.oid = a.atttypid
		left join bases b on b.oid = a.atttypid
		join pg_type t on t.oid = coalesce(b.base, a.atttypid)
		left join bases e on e.oid = t.typelem
	where a.attrelid = $1::oid and a.attnum > 0 and not a.attisdropped
	order by a.attnum`

func readColumns(ctx context.Context, tx pgx.Tx, t table) ([]column, error) {
	rows, _ := tx.Query(ctx, columnsQuery, t.oid)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (c column, err error) {
		err = row.Scan(
			&c.name, &c.quoted, &c.typ.oid, &c.typ.element, &c.fullType, &c.bareType, &c.required, &c.generated, &c.foldsText, &c.enum)
		return c, err
	})
}

// findColumn prefers the exact name, and otherwise ignores case and underscores.
func findColumn(columns []column, name string) (column, error) {
	fold := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	var alike []column
	for _, c := range columns {
		if c.name == name {
			return c, nil
		}
		if fold(c.name) == fold(name) {
			alike = append(alike, c)
		}
	}
	switch len(alike) {
	case 0:
		return column{}, fmt.Errorf("there is no column %q among (%s)", name, columnList(columns))
	case 1:
		return alike[0], nil
	default:
		return column{}, fmt.Errorf("%q could be any of the columns (%s)", name, columnList(alike))
	}
}

func columnList(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.quoted
	}
	return strings.Join(names, ", ")
}

// uniqueIndex is a unique index of plain columns that covers every row.
type uniqueIndex struct {
	columns    []string
	deferrable bool
}

func readUniqueIndexes(ctx context.Context, tx pgx.Tx, t table) ([]uniqueIndex, error) {
	const query = `
		select array(
			select quote_ident(attname) from pg_attribute
			where attrelid = i.indrelid and attnum = any ((i.indkey::smallint[])[0:i.indnkeyatts - 1]) order by attnum
		), not i.indimmediate
		from pg_index i
		where i.indrelid = $1::oid and i.indisunique and i.indisvalid and i.indpred is null and i.indexprs is null`
	rows, _ := tx.Query(ctx, query, t.oid)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (index uniqueIndex, err error) {
		err = row.Scan(&index.columns, &index.deferrable)
		return index, err
	})
}

func (index uniqueIndex) isOn(columns []column) bool {
	lacks := func(c column) bool { return !slices.Contains(index.columns, c.quoted) }
	return len(index.columns) == len(columns) && !slices.ContainsFunc(columns, lacks)
}

// checkedTable is a table as it was when a writer's statements were made for it. Each
// transaction compares the layout, since an old cast would spoil values for a widened column.
type checkedTable struct{ name, layout string }

// lockStatement waits for any ALTER TABLE, and keeps the next out. It takes only the lock that a write would.
func (t checkedTable) lockStatement() string {
	return "lock table only " + t.name + " in row exclusive mode"
}

const layoutQuery = `
	select coalesce(string_agg(
		concat_ws(' ', attrelid, attname, atttypid, atttypmod, attcollation, attnotnull, atthasdef), ',' order by attnum), '')
	from pg_attribute where attrelid = to_regclass($1::text) and attnum > 0`
