package postgres

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// mirrorStatements take an array for each column: the delete for the key's, and the upsert for all.
// Every name in them comes from the catalog, quoted by the server.
//
// Two keys that differ in Go may be one key in the database, such as "a" and "A" in citext. The
// statements touch a row only for the very key that it was stored under.
type mirrorStatements struct {
	delete, upsert string
	// survivors takes the delete's arrays, and selects any of its rows that row-level security has kept.
	survivors string
	// guarded means that the upsert leaves out any row whose key is not kept as it was given.
	guarded bool
}

func mirrorStatementsFor(t table, parameters []arrayParameter, m *mapping) mirrorStatements {
	var values, assignments []string
	for i, b := range m.bindings {
		values = append(values, fmt.Sprintf("%s::%s", inputColumn(i), b.column.bareType))
		// A row that is all key is assigned its key, so that it counts as written.
		if i >= m.keys || m.keys == len(m.bindings) {
			assignments = append(assignments, fmt.Sprintf("%s = excluded.%[1]s", b.column.quoted))
		}
	}
	var kept, sameOnConflict, sameOnDelete []string
	for i, b := range m.bindings[:m.keys] {
		stored := "stored." + b.column.quoted
		sameOnDelete = append(sameOnDelete, stored+" = "+values[i])
		if condition := keptAsGiven(b, inputColumn(i)); condition != "" {
			kept = append(kept, condition)
		}
		if hasLooseEquality(b.column) {
			sameOnConflict = append(sameOnConflict, sameText(stored, "excluded."+b.column.quoted))
			sameOnDelete = append(sameOnDelete, sameText(stored, inputColumn(i)+"::"+b.column.fullType))
		}
	}
	return mirrorStatements{
		delete: fmt.Sprintf("delete from %s as stored using %s%s",
			t.name, inputRows(parameters[:m.keys]), where(slices.Concat(sameOnDelete, kept))),
		survivors: fmt.Sprintf("select from %s as stored, %s%s limit 1",
			t.name, inputRows(parameters[:m.keys]),
			where(slices.Concat([]string{fmt.Sprintf("row_security_active(%d::oid)", t.oid)}, sameOnDelete, kept))),
		upsert: fmt.Sprintf("insert into %s as stored (%s) select %s from %s%s on conflict (%s) do update set %s%s",
			t.name, columnList(m.columns()), strings.Join(values, ", "), inputRows(parameters), where(kept),
			columnList(m.columns()[:m.keys]), strings.Join(assignments, ", "), where(sameOnConflict)),
		guarded: len(kept)+len(sameOnConflict) > 0,
	}
}

func inputColumn(i int) string { return fmt.Sprintf("given.c%d", i+1) }

func inputRows(parameters []arrayParameter) string {
	var arrays, names []string
	for i, p := range parameters {
		arrays = append(arrays, fmt.Sprintf("$%d::%s[]", i+1, p.elementType))
		names = append(names, fmt.Sprintf("c%d", i+1))
	}
	return fmt.Sprintf("unnest(%s) as given (%s)", strings.Join(arrays, ", "), strings.Join(names, ", "))
}

func where(conditions []string) string {
	if len(conditions) == 0 {
		return ""
	}
	return " where " + strings.Join(conditions, " and ")
}

// keptAsGiven returns the condition that a key's column stores the given text without
// loss, or "" if it always does. A uuid drops capitals, and a timestamp(0) fractions.
func keptAsGiven(b binding, given string) string {
	c := b.column
	stored := given + "::" + c.fullType
	isString := indirect(b.typ).Kind() == reflect.String
	switch {
	case c.typ.oid == pgtype.BPCharOID:
		return fmt.Sprintf("%s::text = %s", stored, given) // The cast drops the padding.
	case isString && !c.enum && !slices.Contains([]uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.DateOID}, c.typ.oid):
		return sameText(stored, given)
	case c.fullType != c.bareType:
		return fmt.Sprintf("%s = %s::%s", stored, given, c.bareType)
	default:
		return ""
	}
}

// hasLooseEquality reports whether a column may hold values to be equal that it prints differently.
func hasLooseEquality(c column) bool {
	strict := []uint32{
		pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID,
		pgtype.ByteaOID, pgtype.UUIDOID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID,
	}
	return c.foldsText || !c.enum && !slices.Contains(strict, c.typ.oid)
}

func sameText(a, b string) string { return fmt.Sprintf(`concat(%s) = concat(%s) collate "C"`, a, b) }
