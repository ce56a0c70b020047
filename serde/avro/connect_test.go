package avro_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/big"
	"testing"
	"time"
	"uuid"

	"github.com/millrace/millrace/serde/avro"
)

// named is a type as Connect's Avro converter writes it.
func named(kind, name string) string {
	return fmt.Sprintf(`{"type":%q,"connect.version":1,"connect.name":%q}`, kind, name)
}

func connectDecimal(scale string) string {
	return fmt.Sprintf(`{"type":"bytes","connect.parameters":{"scale":%q},"connect.name":"org.apache.kafka.connect.data.Decimal"}`, scale)
}

const variableDecimal = `{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data",
	"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}],"connect.name":"io.debezium.data.VariableScaleDecimal"}`

func number(n int64) string { return hex.EncodeToString(binary.AppendVarint(nil, n)) }

func text(s string) string { return number(int64(len(s))) + hex.EncodeToString([]byte(s)) }

func column(schema string) string { return record("Value", `{"name":"v","type":`+schema+`}`) }

// wantColumn reads a column into a derived schema, whether it is required or optional,
// and reads and writes it under the writer's own schema.
func wantColumn[T any](t *testing.T, schema, body string, want T) {
	t.Helper()
	wantResolved(t, column(schema), body, struct{ V T }{want})
	wantResolved(t, column(`["null",`+schema+`]`), "02"+body, struct{ V *T }{&want})
	wantBytes(t, schema, want, body)
}

var mayDay = time.Date(2025, 5, 1, 0, 0, 0, 0, time.UTC)

func TestConnectsAndDebeziumsTimes(t *testing.T) {
	const connect, debezium = "org.apache.kafka.connect.data.", "io.debezium.time."
	for _, prefix := range []string{connect, debezium} {
		wantColumn(t, named("long", prefix+"Timestamp"), number(1746057600000), mayDay)
		wantColumn(t, named("int", prefix+"Date"), number(20209), mayDay)
		wantColumn(t, named("int", prefix+"Time"), number(1500), 1500*time.Millisecond)
	}
	wantColumn(t, named("long", debezium+"MicroTimestamp"), number(1746057600000001), mayDay.Add(time.Microsecond))
	wantColumn(t, named("long", debezium+"NanoTimestamp"), number(1746057600000000001), mayDay.Add(1))
	wantColumn(t, named("long", debezium+"Timestamp"), number(-1), time.Date(1969, 12, 31, 23, 59, 59, 999e6, time.UTC))
	wantColumn(t, named("string", debezium+"ZonedTimestamp"), text("2025-05-01T00:00:00.25Z"), mayDay.Add(250*time.Millisecond))
	wantColumn(t, named("string", debezium+"IsoTimestamp"), text("2025-05-01T00:00:00Z"), mayDay)
	wantColumn(t, named("string", debezium+"IsoDate"), text("2025-05-01Z"), mayDay)
	wantColumn(t, named("long", debezium+"MicroTime"), number(-838*3600e6), -838*time.Hour) // MySQL's least.
	wantColumn(t, named("long", debezium+"NanoTime"), number(7), time.Duration(7))
	wantColumn(t, named("long", debezium+"MicroDuration"), number(48*3600e6), 48*time.Hour)
	wantColumn(t, named("long", debezium+"NanoDuration"), number(7), time.Duration(7))
	wantColumn(t, named("string", debezium+"IsoTime"), text("10:15:00Z"), 615*time.Minute)
	wantResolved(t, named("string", debezium+"ZonedTime"), text("01:00:00+02:00"), 23*time.Hour)
	wantResolved(t, named("string", debezium+"ZonedTimestamp"), text("2025-05-01T02:00:00+02:00"), mayDay)

	const id = "123e4567-e89b-12d3-a456-426614174000"
	wantColumn(t, named("string", "io.debezium.data.Uuid"), text(id), uuid.MustParse(id))
}

type price struct {
	V *big.Rat `avro:"v,decimal(12,4)" default:"null"`
}

func TestDecimalsKeepTheWritersScale(t *testing.T) {
	const unscaled1234 = "04 04d2"
	for _, c := range []struct {
		schema, body string
		want         *big.Rat
	}{
		{connectDecimal("2"), unscaled1234, big.NewRat(1234, 100)},
		{connectDecimal("-2"), unscaled1234, big.NewRat(123400, 1)},
		{variableDecimal, "06" + unscaled1234, big.NewRat(1234, 1000)},
		{`{"type":"bytes","logicalType":"decimal","precision":"9","scale":"2"}`, unscaled1234, big.NewRat(1234, 100)},
		{`{"type":"bytes","logicalType":"decimal","scale":1}`, unscaled1234, big.NewRat(1234, 10)},
		{`{"type":"bytes","logicalType":"decimal","precision":4,"scale":5}`, unscaled1234, big.NewRat(1234, 100000)},
	} {
		wantResolved(t, column(c.schema), c.body, price{c.want})
		wantResolved(t, column(`["null",`+c.schema+`]`), "02"+c.body, price{c.want})
		wantResolved(t, column(`["null",`+c.schema+`]`), "00", price{})
		wantBytes(t, c.schema, c.want, c.body)
	}
	wantResolved(t, column(`"string"`), text("-12.34"), price{big.NewRat(-1234, 100)})
	wantError(t, encodeError(connectDecimal("-2"), big.NewRat(150, 1)), "round it first")
}

func TestUnitsThatJavaIgnoresAreKept(t *testing.T) {
	wantResolved(t, record("R", `{"name":"v","type":["null","long"],"logicalType":"timestamp-millis"}`),
		"02"+number(1746057600000), struct{ V time.Time }{mayDay})
	wantResolved(t, logical("long", "date"), number(20209), mayDay)
	wantResolved(t, logical("int", "time-millis"), number(1500), 1500*time.Millisecond)
	wantResolved(t, logical("long", "time-micros"), number(1500), 1500*time.Microsecond)
}

func wantUnreadable[T any](t *testing.T, schema, body string, parts ...string) {
	t.Helper()
	_, err := resolve[T](t, column(schema), body)
	wantError(t, err, append(parts, "field ")...)
}

func TestNoUnitOrScaleIsGuessed(t *testing.T) {
	type millis struct {
		V time.Time `avro:"v,timestamp-millis"`
	}
	type rawMicros struct {
		V int64
	}
	wantUnreadable[struct{ V time.Time }](t, `"long"`, "02", "which unit", "timestamp-millis")
	wantUnreadable[struct{ V []*time.Time }](t, `{"type":"array","items":"long"}`, "02 02 00", "which unit")
	wantUnreadable[millis](t, logical("long", "timestamp-seconds"), "02", "timestamp-seconds", "int64")
	wantUnreadable[millis](t, named("int", "io.debezium.time.Year"), "02", "Year has no known unit")
	wantUnreadable[millis](t, named("long", "io.debezium.time.MicroTime"), "02", "MicroTime")
	wantUnreadable[millis](t, named("string", "io.debezium.time.ZonedTimestamp"), text("infinity"), `"infinity"`)
	wantUnreadable[struct{ V time.Duration }](t, named("long", "io.debezium.time.MicroDuration"), number(1<<62), "does not fit")
	wantUnreadable[price](t, connectDecimal("two"), "02 01", `scale "two"`)
	wantUnreadable[price](t, named("bytes", "org.apache.kafka.connect.data.Decimal"), "02 01", "scale")
	wantUnreadable[price](t, `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2.5}`, "02 01", `scale "2.5"`)
	wantUnreadable[price](t, `"string"`, text("NAN"), "not a decimal")
	wantUnreadable[struct{ V string }](t, connectDecimal("2"), "02 01", "big.Rat")
	_, err := resolve[rawMicros](t, column(named("long", "io.debezium.time.Timestamp")), "02",
		avro.Schema(column(logical("long", "timestamp-micros"))))
	wantError(t, err, "use time.Time")

	// A unit that the reader names is no guess.
	wantResolved(t, column(`"long"`), number(1746057600000), millis{mayDay})
}

func TestPlainTypesKeepTheRawValue(t *testing.T) {
	schema := named("long", "io.debezium.time.Timestamp")
	wantResolved(t, schema, "02", int64(1))
	wantResolved[any](t, schema, "02", int64(1), avro.Schema(schema))
	wantResolved(t, schema, "02", int64(1), avro.Schema(logical("long", "local-timestamp-millis")))
	wantResolved(t, schema, "02", time.UnixMilli(1).UTC(), avro.Schema(logical("long", "local-timestamp-millis")))
	wantResolved(t, connectDecimal("2"), "02 07", []byte{7})
	wantResolved(t, `"long"`, "02", time.Nanosecond)
}

func TestWhatJavasParserTakes(t *testing.T) {
	type pair struct{ A, B struct{ N int32 } }
	inner := record("Inner", `{"name":"n","type":"int","doc":"see http://example.com/* or \"//\""}`)
	twoFields := func(a, b string) string { return record("R", `{"name":"a","type":`+a+`}`, `{"name":"b","type":`+b+`}`) }
	var want pair
	want.A.N = 1
	want.B.N = 2
	for _, schema := range []string{
		"\ufeff// A licence.\r\n/* More\n of \"it. */" + twoFields(inner+" // the first\n", `/**/"Inner"`) + "// The end.",
		twoFields(`"Inner"`, inner),
		twoFields(inner, inner),
	} {
		wantBytes(t, schema, want, "02 04")
		wantResolved(t, schema, "02 04", want)
	}
	wantResolved(t, record("R"), "", struct{ X float64 }{1.5}, avro.Schema(record("R", `{"name":"x","type":"double","default":"1.5"}`)))
}

func TestWhatOnlyARegistryTakesFromAWriter(t *testing.T) {
	writer := record("order-v1", `{"name":"first-name","type":"string","default":null}`,
		`{"name":"state","type":{"type":"enum","name":"S","symbols":["in-progress","DONE"]}}`)
	reader := `{"type":"record","name":"Order","aliases":["order-v1"],"fields":[{"name":"name","aliases":["first-name"],"type":"string"}]}`
	wantResolved(t, writer, text("a")+"00", struct{ Name string }{"a"}, avro.Schema(reader))
}
