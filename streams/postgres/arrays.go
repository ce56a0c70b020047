package postgres

import (
	"context"
	"encoding/binary"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// arrayParameter is a statement's parameter that holds one column of every row. Its
// elements are of the column's own type where that is cheap, and otherwise text.
type arrayParameter struct {
	binding
	elementOID  uint32
	elementType string
}

func arrayParametersFor(m *mapping) []arrayParameter {
	parameters := make([]arrayParameter, len(m.bindings))
	for i, b := range m.bindings {
		parameters[i] = arrayParameter{binding: b, elementOID: pgtype.TextOID, elementType: "text"}
		if b.inKey() && b.column.typ.is(pgtype.TimestamptzOID, pgtype.TimestampOID) {
			continue // Only its text encoder refuses a key that is finer than the column.
		}
		if encode := binaryScalarEncoder(b.typ, b.column.typ); encode != nil {
			b.encode = encode
			parameters[i] = arrayParameter{binding: b, elementOID: b.column.typ.oid, elementType: b.column.bareType}
		}
	}
	return parameters
}

// columnArrays holds rows as an array for each column, so that a statement takes any
// number of rows. The arrays are in the binary format, which needs no escaping.
type columnArrays struct {
	parameters []arrayParameter
	arrays     [][]byte
	rows       int
}

// An array's header is five 32-bit numbers.
const (
	arrayHeaderSize = 20
	arrayLengthAt   = 12
)

func newColumnArrays(parameters []arrayParameter) columnArrays {
	a := columnArrays{parameters: parameters, arrays: make([][]byte, len(parameters))}
	for i := range a.arrays {
		const dimensions, mayHaveNulls, length, firstIndex = 1, 1, 0, 1
		for _, number := range []uint32{dimensions, mayHaveNulls, parameters[i].elementOID, length, firstIndex} {
			a.arrays[i] = binary.BigEndian.AppendUint32(a.arrays[i], number)
		}
	}
	return a
}

func (a *columnArrays) clear() {
	for i := range a.arrays {
		a.arrays[i] = a.arrays[i][:arrayHeaderSize]
	}
	a.rows = 0
}

func (a *columnArrays) add(record reflect.Value) (err error) {
	for i := range a.arrays {
		a.arrays[i], _, err = a.parameters[i].appendSized(a.arrays[i], record)
		if err != nil {
			return err
		}
	}
	a.rows++
	return nil
}

// execute returns the number of rows that the statement changed.
func (a *columnArrays) execute(ctx context.Context, tx pgx.Tx, sql string) (int64, error) {
	for _, array := range a.arrays {
		binary.BigEndian.PutUint32(array[arrayLengthAt:], uint32(a.rows))
	}
	tag, err := tx.Conn().PgConn().ExecParams(ctx, sql, a.arrays, nil, []int16{pgx.BinaryFormatCode}, nil).Close()
	return tag.RowsAffected(), err
}
