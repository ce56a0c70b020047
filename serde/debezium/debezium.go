// Package debezium reads Debezium's change events as a table's rows.
//
// Its serdes take an event's envelope and give the row as it is after the change. A
// delete gives a null, as the tombstone after it does. So a topic with one of them
// is read with Builder.Table, and the table follows the one in the database. Stores
// hold the bare row.
//
// Dates, times and decimals are read into time.Time, time.Duration and *big.Rat by
// the types in the event's schema. A time with no zone is taken as UTC.
//
// What would leave a row wrong is a decode error: a truncate, and PostgreSQL's
// placeholder for a large value that an update left out. A row is written to a topic
// as an event with the op "c", which is enough for tests.
package debezium

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/base/nulls"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
)

// Avro returns a serde for events that Confluent's Avro converter wrote. Row is a
// struct of the columns that are wanted, from which a schema is derived as package
// avro describes. Read the keys with avro.New. It sends no request.
func Avro[Row any](client *registry.Client) (serde.Serde[Row], error) {
	rows, err := avro.New[Row](client)
	if err != nil {
		return nil, err
	}
	events, err := avro.New[envelope[Row]](client)
	if err != nil {
		return nil, err
	}
	return &changes[Row]{events: events, rows: rows}, nil
}

// envelope is the part of an event that a table needs. Its name and its tags are those of the schema that Avro registers.
type envelope[Row any] struct {
	After *Row   `avro:"after" json:"after"`
	Op    string `avro:"op" json:"op"`
}

// changes has events in users' topics, and bare rows in the application's own.
type changes[Row any] struct {
	events serde.Serde[envelope[Row]]
	rows   serde.Serde[Row]
}

// Converts returns the serde of the stored bytes, for the parts of the library that go by a serde's family.
func (s *changes[Row]) Converts() any { return s.rows }

func (s *changes[Row]) Encode(c serde.Context, dst []byte, row Row) ([]byte, error) {
	if c.Internal {
		return s.rows.Encode(c, dst, row)
	}
	return s.events.Encode(c, dst, envelope[Row]{After: new(row), Op: "c"})
}

func (s *changes[Row]) Decode(c serde.Context, data []byte) (zero Row, _ error) {
	if c.Internal {
		return s.rows.Decode(c, data)
	}
	event, err := s.events.Decode(c, data)
	if err != nil {
		return zero, fmt.Errorf("read a Debezium event: %w", err)
	}
	if err := checkOp(event.Op, event.After != nil); err != nil {
		return zero, err
	}
	if holdsPlaceholder(data) { // It does no harm in a column that Row leaves out.
		if row, _ := serde.JSON[Row]().Encode(serde.Context{}, nil, *event.After); holdsPlaceholder(row) {
			return zero, errors.New("a column holds " + placeholder + ", since PostgreSQL logs no large value that is unchanged: " +
				"set the table's REPLICA IDENTITY to FULL, or leave the column out of the row's type")
		}
	}
	return *event.After, nil
}

// checkOp returns nil if an event gives a row.
func checkOp(op string, hasAfter bool) error {
	switch op {
	case "c", "r", "u":
		if hasAfter {
			return nil
		}
		return fmt.Errorf(`the Debezium event with the op %q has no "after": have the connector send whole rows`, op)
	case "d":
		return fmt.Errorf("the Debezium event is a delete: %w", nulls.ErrTombstone)
	case "t":
		return errors.New("the Debezium event truncates its table, which a table here cannot follow: " +
			"rebuild the table from a new snapshot, or skip the event and keep the old rows")
	case "":
		return errors.New(`the value has no "op", so it is no Debezium envelope: if the connector unwraps its events, use a plain serde`)
	}
	return fmt.Errorf("the Debezium event has the op %.20q, which is no change to a row", op)
}

const placeholder = "__debezium_unavailable_value"

// placeholderInJSON is the placeholder in a binary column.
var placeholderInJSON = []byte(base64.StdEncoding.EncodeToString([]byte(placeholder)))

func holdsPlaceholder(data []byte) bool {
	return bytes.Contains(data, []byte(placeholder)) || bytes.Contains(data, placeholderInJSON)
}
