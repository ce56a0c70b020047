package avro_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
)

var sameDecimal = cmp.Comparer(func(a, b *big.Rat) bool { return a == b || a != nil && b != nil && a.Cmp(b) == 0 })

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func unhex(text string) []byte { return must(hex.DecodeString(strings.ReplaceAll(text, " ", ""))) }

func record(name string, fields ...string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func logical(kind, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, kind, name)
}

// wantError fails unless err is final and mentions each of the parts.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || serde.IsRetryable(err) {
		t.Fatalf("got %v, want a final error with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q lacks %q", err, part)
		}
	}
}

// wantBytes checks both directions, and that every shorter input is refused.
func wantBytes[T any](t *testing.T, schema string, value T, wantHex string) {
	t.Helper()
	s, want := must(avro.Plain[T](avro.Schema(schema))), unhex(wantHex)
	data, err := s.Encode(serde.Context{}, []byte("kept"), value)
	if err != nil || !bytes.Equal(data, append([]byte("kept"), want...)) {
		t.Errorf("%s: %v encodes as % x, %v; want % x", schema, value, data[4:], err, want)
	}
	for size := range want {
		_, err := s.Decode(serde.Context{}, want[:size])
		wantError(t, err, "truncated")
	}
	got, err := s.Decode(serde.Context{}, want)
	clear(want) // The value must not alias its input.
	if diff := cmp.Diff(value, got, sameDecimal); err != nil || diff != "" {
		t.Errorf("%s: decoding %s: %v\n%s", schema, wantHex, err, diff)
	}
}

func encodeError[T any](schema string, value T) error {
	_, err := must(avro.Plain[T](avro.Schema(schema))).Encode(serde.Context{}, nil, value)
	return err
}

func TestNullableUnionIsAPointerInEitherOrder(t *testing.T) {
	type note struct{ Text *string }
	nullLast := record("Note", `{"name":"text","type":["string","null"]}`)
	wantBytes(t, nullLast, note{new("x")}, "00 02 78")
	wantBytes(t, nullLast, note{}, "02")
	nullFirst := record("Note", `{"name":"text","type":["null","string"]}`)
	wantBytes(t, nullFirst, note{new("x")}, "02 02 78")
	wantBytes(t, nullFirst, note{new("")}, "02 00")
	wantBytes(t, nullFirst, note{}, "00")
}

func TestGeneralUnion(t *testing.T) {
	type card struct{ Last string }
	type payment struct {
		Cash *int64 `avro:"long"`
		Card *card  `avro:"shop.Card"`
	}
	schema := `["null","long",` + record("shop.Card", `{"name":"last","type":"string"}`) + `]`
	wantBytes(t, schema, payment{}, "00")
	wantBytes(t, schema, payment{Cash: new(int64(0))}, "02 00")
	wantBytes(t, schema, payment{Card: &card{"7"}}, "04 02 37")
	wantBytes[any](t, schema, map[string]any{"shop.Card": map[string]any{"last": "7"}}, "04 02 37")
	wantError(t, encodeError(schema, payment{new(int64(1)), &card{}}), "both Cash and Card are set")
}

func TestComplexTypes(t *testing.T) {
	type colour string
	enum := `{"type":"enum","name":"Colour","symbols":["RED","BLUE"]}`
	wantBytes(t, enum, colour("BLUE"), "02")
	wantError(t, encodeError(enum, colour("")), `"" is not a symbol of enum Colour`)

	fixed := `{"type":"fixed","name":"Pair","size":2}`
	wantBytes(t, fixed, [2]byte{1, 2}, "01 02")
	wantBytes(t, fixed, []byte{1, 2}, "01 02")
	wantError(t, encodeError(fixed, []byte{1}), "1 bytes do not fit")

	wantBytes(t, `"bytes"`, []byte{7}, "02 07")
	wantBytes(t, `{"type":"array","items":"long"}`, []int64{3, 27}, "04 06 36 00")
	wantError(t, encodeError(`"int"`, int64(math.MaxInt32+1)), "does not fit an Avro int")

	type link struct {
		Value int64
		Next  *link
	}
	list := record("Link", `{"name":"value","type":"long"}`, `{"name":"next","type":["null","Link"]}`)
	wantBytes(t, list, link{1, &link{2, nil}}, "02 02 04 00")
	loop := &link{}
	loop.Next = loop
	wantError(t, encodeError(list, loop), "nests deeper than the limit of 256")
}

func TestMapsAreWrittenInKeyOrder(t *testing.T) {
	for range 20 {
		wantBytes(t, `{"type":"map","values":"int"}`, map[string]int32{"c": 3, "a": 1, "b": 2}, "06 0261 02 0262 04 0263 06 00")
	}
}

func TestGenericRecord(t *testing.T) {
	schema := record("User", `{"name":"id","type":"long"}`, `{"name":"city","type":"string","default":"x"}`)
	wantBytes(t, schema, map[string]any{"id": int64(1), "city": "y"}, "02 02 79")
	data := must(must(avro.Plain[map[string]any](avro.Schema(schema))).Encode(serde.Context{}, nil, map[string]any{"id": 1}))
	if !bytes.Equal(data, unhex("02 02 78")) {
		t.Errorf("with the default: % x", data)
	}
	wantError(t, encodeError(schema, map[string]any{"id": 1, "cty": "y"}), `no field "cty"`)
	wantError(t, encodeError(schema, map[string]any{}), "field id", "no default")
	wantError(t, encodeError(schema, map[string]any{"id": "1"}), "field id", "does not fit long")
}

func TestTimesCoverTheirFullRange(t *testing.T) {
	const lowest, highest = "ffffffffffffffffff01", "feffffffffffffffff01"
	for unit, at := range map[string]func(int64) time.Time{
		"millis": time.UnixMilli, "micros": time.UnixMicro, "nanos": func(n int64) time.Time { return time.Unix(0, n) },
	} {
		for _, name := range []string{"timestamp-", "local-timestamp-"} {
			schema := logical("long", name+unit)
			wantBytes(t, schema, at(math.MinInt64).UTC(), lowest)
			wantBytes(t, schema, at(math.MaxInt64).UTC(), highest)
			wantBytes(t, schema, at(-1).UTC(), "01")
			wantError(t, encodeError(schema, at(math.MaxInt64).UTC().Add(time.Second)), "outside the range")
		}
	}
	wantBytes(t, logical("int", "date"), time.Unix(math.MinInt32*86400, 0).UTC(), "ffffffff0f")
	wantBytes(t, logical("int", "date"), time.Unix(math.MaxInt32*86400, 0).UTC(), "feffffff0f")
	wantBytes(t, logical("int", "time-millis"), time.Millisecond, "02")
	wantError(t, encodeError(logical("long", "time-micros"), 24*time.Hour), "not a time of day")
}

func TestDatesAndLocalTimesKeepTheWallClock(t *testing.T) {
	evening := time.Date(1969, 12, 31, 23, 59, 59, 999e6, time.FixedZone("west", -5*3600))
	for _, schema := range []string{logical("int", "date"), logical("long", "local-timestamp-millis")} {
		if data := must(must(avro.Plain[time.Time](avro.Schema(schema))).
			Encode(serde.Context{}, nil, evening)); !bytes.Equal(data, []byte{1}) {
			t.Errorf("%s: % x, want -1", schema, data)
		}
	}
}

func TestDecimalsAreNeverRounded(t *testing.T) {
	schema := `{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`
	wantBytes(t, schema, big.NewRat(128, 100), "04 0080")
	wantBytes(t, schema, big.NewRat(-128, 100), "02 80")
	wantBytes(t, `{"type":"fixed","name":"D","size":3,"logicalType":"decimal","precision":4}`, big.NewRat(-1, 1), "ffffff")
	wantBytes(t, logical("bytes", "big-decimal"), big.NewRat(123, 100), "06 02 7b 04")
	wantError(t, encodeError(schema, big.NewRat(1, 1000)), "round it first")
	wantError(t, encodeError(schema, big.NewRat(1, 3)), "round it first")
	wantError(t, encodeError(schema, big.NewRat(100, 1)), "more than the 4 digits")
	wantError(t, encodeError[*big.Rat](schema, nil), "not nullable")
}

func TestUUIDAndDuration(t *testing.T) {
	id := uuid.MustParse("123e4567-e89b-12d3-a456-426614174000")
	wantBytes(t, logical("string", "uuid"), id, "48"+hex.EncodeToString([]byte(id.String())))
	wantBytes(t, `{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, id, hex.EncodeToString(id[:]))
	wantBytes(t, `{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`,
		avro.Duration{Months: 1, Days: 2, Milliseconds: math.MaxUint32}, "01000000 02000000 ffffffff")
}

func constructionError[T any](options ...avro.Option) error {
	_, err := avro.Plain[T](options...)
	return err
}

func TestAMisfitNamesTheFieldAtConstruction(t *testing.T) {
	schema := avro.Schema(record("Order", `{"name":"buyer","type":`+record("Buyer", `{"name":"age","type":["null","long"]}`)+`}`))
	wantError(t, constructionError[struct{ Buyer struct{ Age *int32 } }](schema), "field buyer.age", "int32 does not fit long", "use int64")
	wantError(t, constructionError[struct{ Buyer struct{ Age int64 } }](schema), "field buyer.age", "use a pointer")
	wantError(t, constructionError[struct{ Buyer struct{} }](schema), "field buyer.age", "has no Go field")
	wantError(t, constructionError[struct{ Buyer struct{ Age, Height *int64 } }](schema), "Height has no place")
	wantError(t, constructionError[struct{ Count uint8 }](), "field Count", "no Avro type")
	wantError(t, constructionError[struct{ Price *big.Rat }](), "field Price", "decimal(12,2)")
	wantError(t, constructionError[struct{ hidden int }](), "no exported fields")
	wantError(t, constructionError[struct {
		Age int64 `default:"1.5"`
	}](), "field Age", "default 1.5")
}

func TestInvalidSchemasAreRefused(t *testing.T) {
	for schema, want := range map[string]string{
		``:                           "not JSON",
		`"int" "int"`:                "text follows",
		`"Missing"`:                  `unknown type "Missing"`,
		`["int","int"]`:              "holds int twice",
		`["int",["null"]]`:           "another union",
		`{"type":"array"}`:           "a type is a name",
		record("1st"):                "not a valid name",
		record("A", `{}`):            "field name",
		`{"type":"fixed"}`:           "size",
		strings.Repeat(" ", 1<<20+1): "over the limit",
		`[` + record("A") + `,` + record("A", idField) + `]`:                                 "defined twice",
		`{"type":"enum","name":"E","symbols":["A"],"default":"B"}`:                           "not one of its symbols",
		record("A", `{"name":"a","type":"A","default":{}}`):                                  "default",
		strings.Repeat(`{"type":"array","items":`, 300) + `"int"` + strings.Repeat(`}`, 300): "nest deeper",
	} {
		wantError(t, constructionError[any](avro.Schema(schema)), want)
	}
}

// The text decides a schema's id, and so the bytes of keys in users' stores.
func TestDerivedSchemaTextIsStable(t *testing.T) {
	type Audit struct{ At time.Time }
	type Item struct {
		Audit
		ID      uuid.UUID      `avro:"id"`
		City    string         `avro:"city" default:"none"`
		Stock   *int32         `avro:"stock" default:"5"`
		Price   *big.Rat       `avro:"price,decimal(12,2)"`
		Days    []time.Time    `avro:"days,date"`
		Sizes   map[string]int `avro:"sizes"`
		Digest  [2]byte        `avro:"digest"`
		Parent  *Item          `avro:"parent"`
		Skipped chan struct{}  `avro:"-"`
	}
	want := record("shop.Item",
		`{"name":"At","type":{"type":"long","logicalType":"timestamp-micros"}}`,
		`{"name":"id","type":{"type":"string","logicalType":"uuid"}}`,
		`{"name":"city","type":"string","default":"none"}`,
		`{"name":"stock","type":["int","null"],"default":5}`,
		`{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}}`,
		`{"name":"days","type":{"type":"array","items":{"type":"int","logicalType":"date"}}}`,
		`{"name":"sizes","type":{"type":"map","values":"long"}}`,
		`{"name":"digest","type":{"type":"fixed","name":"Fixed2","size":2}}`,
		`{"name":"parent","type":["null","shop.Item"],"default":null}`)
	if got := must(avro.SchemaOf[Item](avro.Name("shop.Item"))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
