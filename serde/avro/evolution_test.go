package avro_test

import (
	"encoding/binary"
	"math/big"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/testutil"
)

var users = serde.Context{Topic: "users"}

func framed(id int, body string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), unhex(body)...)
}

// resolve reads bytes that another team wrote under writer.
func resolve[T any](t *testing.T, writer, body string, options ...avro.Option) (T, error) {
	t.Helper()
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("users-value", writer))
	return must(avro.New[T](fake.Client(), options...)).Decode(users, framed(id, body))
}

func wantResolved[T any](t *testing.T, writer, body string, want T, options ...avro.Option) {
	t.Helper()
	got, err := resolve[T](t, writer, body, options...)
	if diff := cmp.Diff(want, got, sameDecimal); err != nil || diff != "" {
		t.Errorf("reading %s: %v\n%s", writer, err, diff)
	}
}

const (
	idField  = `{"name":"id","type":"string"}`
	ageField = `{"name":"age","type":"int"}`
	u1Aged30 = "04 7531 3c"
)

var userV1 = record("User", idField, ageField)

func TestANewFieldTakesItsDefault(t *testing.T) {
	type user struct {
		ID   string `avro:"id"`
		Age  int32  `avro:"age"`
		City string `avro:"city" default:"none"`
	}
	want := user{"u1", 30, "none"}
	wantResolved(t, userV1, u1Aged30, want,
		avro.Schema(record("User", idField, ageField, `{"name":"city","type":"string","default":"none"}`)))
	wantResolved(t, userV1, u1Aged30, want)

	_, err := resolve[user](t, userV1, u1Aged30, avro.Schema(record("User", idField, ageField, `{"name":"city","type":"string"}`)))
	wantError(t, err, "schema id 1", "field city", "no default")
}

func TestValuesDoNotShareADefault(t *testing.T) {
	type user struct {
		Tags map[string]int64 `avro:"tags" default:"{\"a\":1}"`
	}
	fake := testutil.NewRegistry(t)
	data := framed(must(fake.RegisterAvro("users-value", userV1)), u1Aged30)
	s := must(avro.New[user](fake.Client()))
	must(s.Decode(users, data)).Tags["a"]++
	if got := must(s.Decode(users, data)).Tags["a"]; got != 1 {
		t.Errorf("the default became %d", got)
	}
}

func TestAliasesPromotionsAndDroppedFields(t *testing.T) {
	type person struct{ Years *float64 }
	reader := `{"type":"record","name":"Person","aliases":["User"],"fields":[{"name":"years","aliases":["age"],"type":["null","double"]}]}`
	wantResolved(t, userV1, u1Aged30, person{new(30.0)}, avro.Schema(reader))

	_, err := resolve[struct{}](t, userV1, u1Aged30, avro.Schema(record("Person")))
	wantError(t, err, `add the alias "User"`)
	_, err = resolve[struct{}](t, userV1, u1Aged30, avro.Name("Person"))
	wantError(t, err, `add the alias "User"`)
	_, err = resolve[int32](t, `"long"`, "02")
	wantError(t, err, "long cannot be read as int")
}

// Were the names compared exactly, both pointers would silently be nil.
func TestUntaggedFieldsOfADerivedSchemaReadOtherSpellings(t *testing.T) {
	type user struct {
		UserID *string
		Age    *int32
		Exact  *int32 `avro:"EXACT"`
	}
	writer := record("User", `{"name":"user_id","type":"string"}`, ageField, `{"name":"exact","type":"int"}`)
	wantResolved(t, writer, u1Aged30+"02", user{UserID: new("u1"), Age: new(int32(30))})
}

func TestUnknownSymbolTakesTheEnumDefault(t *testing.T) {
	writer := `{"type":"enum","name":"Tier","symbols":["GOLD","BASIC"]}`
	withDefault := avro.Schema(`{"type":"enum","name":"Tier","symbols":["BASIC","OTHER"],"default":"OTHER"}`)
	wantResolved(t, writer, "00", "OTHER", withDefault)
	wantResolved(t, writer, "02", "BASIC", withDefault)
	_, err := resolve[string](t, writer, "00", avro.Schema(`{"type":"enum","name":"Tier","symbols":["BASIC"]}`))
	wantError(t, err, "no symbol GOLD")
}

func TestAWritersUnionFailsOnlyForTheBranchThatDoesNotFit(t *testing.T) {
	wantResolved(t, `["null","int"]`, "02 3c", int64(30))
	_, err := resolve[int64](t, `["null","int"]`, "00")
	wantError(t, err, "null cannot be read as long")
}

func TestAChangeOfUnitOrScaleKeepsTheValue(t *testing.T) {
	millis, micros := logical("long", "timestamp-millis"), avro.Schema(logical("long", "timestamp-micros"))
	wantResolved(t, millis, "02", time.UnixMilli(1), micros)
	_, err := resolve[int64](t, millis, "02", micros)
	wantError(t, err, "use time.Time")

	wantResolved(t, `{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, "02 7b", big.NewRat(123, 100),
		avro.Schema(`{"type":"bytes","logicalType":"decimal","precision":8,"scale":4}`))
}

func TestTheFullSchemaIsRegistered(t *testing.T) {
	type v1 struct{ At time.Time }
	type v2 struct {
		At   time.Time
		Note *string
	}
	at := `{"name":"at","type":` + logical("long", "timestamp-millis") + `}`
	full := record("User", at, `{"name":"note","type":["null","string"],"default":null}`)
	fake := testutil.NewRegistry(t)
	must(must(avro.New[v1](fake.Client(), avro.Schema(record("User", at)))).Encode(users, nil, v1{}))

	// This is the canonical form, as far as the registry's check goes.
	withoutDefault := record("User", at, `{"name":"note","type":["null","string"]}`)
	_, err := must(avro.New[v2](fake.Client(), avro.Schema(withoutDefault))).Encode(users, nil, v2{})
	wantError(t, err, "users-value", "incompatible")

	must(must(avro.New[v2](fake.Client(), avro.Schema(full))).Encode(users, nil, v2{}))
	got := must(must(sr.NewClient(sr.URLs(fake.URL()))).SchemaByVersion(t.Context(), "users-value", 2))
	if got.Schema.Schema != full {
		t.Errorf("registered %s\nwant %s", got.Schema.Schema, full)
	}
}

func TestReferences(t *testing.T) {
	type money struct{ Currency string }
	type order struct {
		Price    money
		Currency string
	}
	fake := testutil.NewRegistry(t)
	writer := must(avro.New[order](fake.Client(),
		avro.Reference("currency", `{"type":"enum","name":"shop.Currency","symbols":["EUR","SEK"]}`),
		avro.Reference("money", record("shop.Money", `{"name":"currency","type":"Currency"}`)),
		avro.Schema(record("shop.Order", `{"name":"price","type":"Money"}`, `{"name":"currency","type":"Currency"}`))))
	data := must(writer.Encode(users, nil, order{money{"SEK"}, "EUR"}))
	if diff := cmp.Diff([]string{"currency", "money", "users-value"}, fake.Subjects()); diff != "" {
		t.Error(diff)
	}
	// This reader has only the registry to tell it what Money is.
	type priced struct{ Price money }
	currency := `{"name":"currency","type":{"type":"enum","name":"Currency","symbols":["SEK"]}}`
	reader := must(avro.New[priced](fake.Client(),
		avro.Schema(record("shop.Order", `{"name":"price","type":`+record("Money", currency)+`}`))))
	if got, err := reader.Decode(users, data); err != nil || got.Price.Currency != "SEK" {
		t.Errorf("got %v, %v", got, err)
	}
}
