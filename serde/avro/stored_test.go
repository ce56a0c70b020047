package avro_test

import (
	"bytes"
	"math/big"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

// The bytes and values in the tests named "FirstRelease" are those of the first release. They must never change.

var changelog = serde.Context{Topic: "app-rows-changelog", Internal: true}

// wantStored checks both directions in a store, with a header and without.
func wantStored[T any](t *testing.T, schema string, value T, body string) {
	t.Helper()
	wantFramed(t, must(avro.New[T](testutil.NewRegistry(t).Client(), avro.Schema(schema))), changelog, value, body)
	plain := must(avro.Plain[T](avro.Schema(schema)))
	if data, err := plain.Encode(changelog, nil, value); !bytes.Equal(data, unhex(body)) {
		t.Errorf("%s: %v is stored as %x, %v; want %s", schema, value, data, err, body)
	}
	if got, err := plain.Decode(changelog, unhex(body)); err != nil || !cmp.Equal(value, got, sameDecimal) {
		t.Errorf("%s: %s is read as %v, %v; want %v", schema, body, got, err, value)
	}
}

// wantOldRow reads a row that was stored under an earlier schema.
func wantOldRow[T any](t *testing.T, writer, body string, want T, options ...avro.Option) {
	t.Helper()
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro(changelog.Topic+"-value", writer))
	got, err := must(avro.New[T](fake.Client(), options...)).Decode(changelog, framed(id, body))
	if err != nil || !cmp.Equal(want, got, sameDecimal) {
		t.Errorf("a row of %s is read as %v, %v; want %v", writer, got, err, want)
	}
}

var (
	microDuration = named("long", "io.debezium.time.MicroDuration")
	connectTime   = named("int", "org.apache.kafka.connect.data.Time")
)

func TestFirstReleaseDurationsAreNanoseconds(t *testing.T) {
	const length = 1500*time.Millisecond + 1
	nanos := number(int64(length))
	for _, schema := range []string{
		column(microDuration),
		column(connectTime),
		column(named("long", "io.debezium.time.MicroTime")),
		column(named("long", "io.debezium.time.Timestamp")),
		column(logical("long", "time-millis")),
		column(logical("int", "time-micros")),
		record("R", `{"name":"v","type":"long","logicalType":"time-micros"}`),
	} {
		wantStored(t, schema, struct{ V time.Duration }{length}, nanos)
		wantOldRow(t, schema, nanos, struct{ V time.Duration }{length})
	}
	wantStored(t, `["null",`+microDuration+`]`, new(length), "02"+nanos)
	wantStored(t, `{"type":"array","items":`+microDuration+`}`, []time.Duration{length}, "02"+nanos+"00")
	wantStored(t, `{"type":"map","values":`+microDuration+`}`, map[string]time.Duration{"k": length}, "02"+text("k")+nanos+"00")
	wantStored(t, logical("long", "time-micros"), time.Millisecond, number(1000))
	wantOldRow(t, `"long"`, nanos, length, avro.Schema(microDuration))
	wantOldRow(t, record("R"), "", struct{ V time.Duration }{7},
		avro.Schema(record("R", `{"name":"v","default":7,"type":`+microDuration+`}`)))
}

func TestFirstReleaseRowsWithNoUnitTakeTheReaders(t *testing.T) {
	micros := number(mayDay.UnixMicro())
	wantOldRow(t, `"long"`, micros, mayDay)
	wantOldRow(t, column(`"long"`), micros, struct{ V time.Time }{mayDay})
	wantOldRow(t, column(`["null","long"]`), "02"+micros, struct{ V *time.Time }{&mayDay})
	wantOldRow(t, column(logical("long", "epoch")), micros, struct{ V time.Time }{mayDay})
	wantOldRow(t, connectDecimal("two"), "02 07", big.NewRat(7, 100),
		avro.Schema(`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`))
}

func TestFirstReleasePlainValuesStayRaw(t *testing.T) {
	millis := named("long", "io.debezium.time.Timestamp")
	wantStored(t, millis, int64(7), number(7))
	wantStored[any](t, microDuration, int64(7), number(7))
	wantStored(t, named("int", "io.debezium.time.Date"), int32(7), number(7))
	wantStored(t, connectDecimal("2"), []byte{7}, "02 07")
	wantOldRow(t, millis, number(7), int64(7), avro.Schema(logical("long", "timestamp-micros")))
	wantOldRow(t, logical("long", "timestamp-micros"), number(7), int64(7), avro.Schema(millis))
	wantOldRow(t, connectDecimal("2"), "02 07", []byte{7}, avro.Schema(connectDecimal("3")))
	wantOldRow(t, connectDecimal("2"), text("ab"), "ab")
}

func TestFirstReleaseKeysKeepTheirBytesUnderAPinnedID(t *testing.T) {
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("users-key", microDuration))
	s := must(avro.New[time.Duration](fake.Client().With(registry.KeyID(id))))
	wantFramed(t, s, serde.Context{Topic: changelog.Topic, Internal: true, IsKey: true}, time.Second, number(1e9))
}

func TestAStoreTakesWhatConnectsTypesGive(t *testing.T) {
	wantStored(t, connectTime, 10*time.Hour, number(int64(10*time.Hour)))
	millis := named("long", "io.debezium.time.Timestamp")
	wantStored(t, millis, mayDay, number(mayDay.UnixMilli()))
	wantOldRow(t, millis, number(mayDay.UnixMilli()), mayDay)
	wantStored(t, connectDecimal("2"), big.NewRat(7, 100), "02 07")

	// An any would be read back as an int32.
	_, err := must(avro.Plain[any](avro.Schema(connectTime))).Encode(changelog, nil, 10*time.Hour)
	wantError(t, err, "does not fit")
}

func TestOneSerdeWritesTheStatedUnitToTopicsOnly(t *testing.T) {
	s := must(avro.New[time.Duration](testutil.NewRegistry(t).Client(), avro.Schema(microDuration)))
	wantFramed(t, s, changelog, time.Second, number(1e9))
	wantFramed(t, s, users, time.Second, number(1e6))
}

func TestADurationIsWrittenInTheLatestSchemasStatedUnit(t *testing.T) {
	fake := testutil.NewRegistry(t)
	must(fake.RegisterAvro("users-value", microDuration))
	s := must(avro.New[time.Duration](fake.Client().With(registry.UseLatest()), avro.Schema(logical("int", "time-millis"))))
	if got, err := s.Encode(users, nil, time.Second); !bytes.Equal(got, framed(1, number(1e6))) {
		t.Errorf("a second is written as % x, %v", got, err)
	}
}
