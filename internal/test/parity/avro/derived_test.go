package avro

import (
	"encoding/hex"
	"math/big"
	"reflect"
	"testing"
	"time"
	"uuid"

	"github.com/millrace/millrace/internal/codec/avro"
)

// invoice has every kind of field that a schema can be derived from.
type invoice struct {
	ID       uuid.UUID
	Customer string  `avro:"customer" default:"none"`
	Note     *string `avro:"note"`
	Discount *int32  `avro:"discount" default:"5"`
	Paid     bool
	Weight   float32
	Rate     float64
	Lines    []int64 `default:"[1,2]"`
	Labels   map[string][]byte
	Digest   [4]byte
	Issued   time.Time
	Due      time.Time     `avro:"due,date"`
	Opens    time.Duration `avro:"opens,time-millis"`
	Term     avro.Duration
	Total    *big.Rat `avro:"total,decimal(12,2)"`
	Exact    *big.Rat `avro:"exact,big-decimal"`
	Replaces *invoice
}

// askDerived has Java parse a derived schema, defaults included, and use it.
func askDerived(t *testing.T) question {
	value := invoice{
		ID: uuid.UUID{1, 2}, Customer: "Åsa", Note: new("late"), Paid: true, Weight: 1.5, Rate: -0.1,
		Lines: []int64{-1, 1 << 40}, Labels: map[string][]byte{"b": {1}, "a": {}}, Digest: [4]byte{9, 8, 7, 6},
		Issued: time.UnixMicro(-1), Due: time.Unix(-86400, 0).UTC(), Opens: 9 * time.Hour, Term: avro.Duration{Months: 1},
		Total: big.NewRat(-1999, 100), Exact: big.NewRat(1, 8),
	}
	value.Replaces = new(value)
	text, _, err := avro.Derive(reflect.TypeOf(value), "shop.Invoice")
	if err != nil {
		t.Fatal(err)
	}
	schema, err := avro.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	q := question{Writer: text, Reader: text, writer: schema, reader: schema}
	q.Bytes, err = encode(schema, reflect.ValueOf(value))
	if err != nil {
		t.Fatal(err)
	}
	data, _ := hex.DecodeString(q.Bytes)
	var generic any
	if err := avro.NewDecoder(schema, schema, anyType).Decode(data, reflect.ValueOf(&generic).Elem()); err != nil {
		t.Fatal(err)
	}
	q.text = describe(schema, generic)
	return q
}
