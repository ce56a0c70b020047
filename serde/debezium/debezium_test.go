package debezium_test

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/debezium"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type orderKey struct {
	ID int64 `json:"id"`
}

type order struct {
	Note   string        `json:"note"`
	Placed time.Time     `json:"placed"`
	Slot   time.Duration `json:"slot"`
	Total  *big.Rat      `json:"total" avro:"total,big-decimal" default:"null"`
}

var (
	mayDay = time.Date(2025, 5, 1, 0, 0, 0, 0, time.UTC)
	orders = serde.Context{Topic: "orders"}
)

func sample(note string) order { return order{note, mayDay, 90 * time.Minute, big.NewRat(1234, 100)} }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	sameDecimal := cmp.Comparer(func(a, b *big.Rat) bool { return a == b || a != nil && b != nil && a.Cmp(b) == 0 })
	if diff := cmp.Diff(want, got, sameDecimal); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

// jsonEvent is an event as the JSON converter writes it by default, for rows of the given columns.
func jsonEvent(columns, op, after string) string {
	row := `{"type":"struct","optional":true,"name":"shop.orders.Value","fields":[` + columns + `],"field":`
	return `{"schema":{"type":"struct","fields":[` + row + `"before"},` + row + `"after"},{"type":"string","field":"op"}],` +
		`"name":"shop.orders.Envelope"},"payload":{"before":null,"after":` + after + `,"source":{"db":"shop"},"op":"` + op + `","ts_ms":1}}`
}

const jsonColumns = `{"type":"string","field":"note"},{"type":"int64","name":"io.debezium.time.Timestamp","field":"placed"},
	{"type":"int64","name":"io.debezium.time.MicroTime","field":"slot"},
	{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},"field":"total"}`

func jsonChange(op, note string) []byte {
	if note == "" {
		return []byte(jsonEvent(jsonColumns, op, "null"))
	}
	return []byte(jsonEvent(jsonColumns, op, `{"note":"`+note+`","placed":1746057600000,"slot":5400000000,"total":"BNI=","more":1}`))
}

const avroEnvelope = `{"type":"record","name":"Envelope","namespace":"shop.orders","connect.name":"shop.orders.Envelope","fields":[
	{"name":"before","default":null,"type":["null",{"type":"record","name":"Value","connect.name":"shop.orders.Value","fields":[
		{"name":"id","type":"long"},{"name":"note","type":["null","string"],"default":null},
		{"name":"placed","type":{"type":"long","connect.version":1,"connect.name":"io.debezium.time.Timestamp"}},
		{"name":"slot","type":{"type":"long","connect.version":1,"connect.name":"io.debezium.time.MicroTime"}},
		{"name":"total","default":null,"type":["null",{"type":"bytes","scale":2,"precision":10,"logicalType":"decimal",
			"connect.parameters":{"scale":"2"},"connect.name":"org.apache.kafka.connect.data.Decimal"}]}]}]},
	{"name":"after","type":["null","Value"],"default":null},
	{"name":"source","type":{"type":"record","name":"Source","namespace":"io.debezium.connector.mysql",
		"fields":[{"name":"db","type":"string"}]}},
	{"name":"op","type":"string"},{"name":"ts_ms","type":["null","long"],"default":null}]}`

// avroChange is an event under the first id of a registry.
func avroChange(op, note string) []byte {
	text := func(dst []byte, s string) []byte { return append(binary.AppendVarint(dst, int64(len(s))), s...) }
	data := []byte{0, 0, 0, 0, 1, 0}
	if note == "" {
		data = append(data, 0)
	} else {
		data = text(append(data, 2, 2, 2), note)
		data = binary.AppendVarint(binary.AppendVarint(data, 1746057600000), 5400000000)
		data = text(append(data, 2), "\x04\xd2")
	}
	return append(text(text(data, "shop"), op), 0)
}

func eachFormat(t *testing.T, test func(t *testing.T, s serde.Serde[order], change func(op, note string) []byte)) {
	t.Run("JSON", func(t *testing.T) { test(t, debezium.JSON[order](), jsonChange) })
	t.Run("Avro", func(t *testing.T) {
		fake := testutil.NewRegistry(t)
		must(fake.RegisterAvro("orders-value", avroEnvelope))
		test(t, must(debezium.Avro[order](fake.Client())), avroChange)
	})
}

func keyWithSchema(table string, id int) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"type":"int64","field":"id"}],`+
		`"name":"%s.Key"},"payload":{"id":%d}}`, table, id)
}

func raw(name string) streams.Topic[string, []byte] {
	return streams.NewTopic(name, serde.String(), serde.Bytes())
}

func TestATableFollowsTheDatabase(t *testing.T) {
	eachFormat(t, func(t *testing.T, s serde.Serde[order], change func(op, note string) []byte) {
		byPlaced := func(r streams.Record[orderKey, order]) (time.Time, error) { return r.Value.Placed, nil }
		b := streams.NewBuilder()
		b.Table("orders", streams.NewTopic("orders", debezium.JSONKey[orderKey](), s).WithTimestamp(byPlaced))
		d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(6))
		for id, changes := range [][][]byte{
			{change("r", "snapshot")},
			{change("c", "new"), change("u", "changed")},
			{change("c", "new"), change("d", "")}, // As with tombstones.on.delete=false.
			{change("c", "new"), change("d", ""), nil},
			{change("c", "new"), change("d", ""), nil, change("c", "again")},
		} {
			for _, value := range changes {
				d.PipeRecords(raw("orders"),
					streams.Record[string, []byte]{Key: keyWithSchema("orders", id), Value: value, NullValue: value == nil})
			}
		}
		d.Commit()
		d.Restart()
		want := map[orderKey]order{{0}: sample("snapshot"), {1}: sample("changed"), {4}: sample("again")}
		equal(t, d.Contents[orderKey, order]("orders"), want)
		for key := range want {
			got, _, err := must(d.Stores().KeyValue[orderKey, order]("orders")).Get(t.Context(), key)
			equal(t, must(got, err), want[key])
		}
	})
}

func TestWhatWouldLeaveARowWrongIsAnError(t *testing.T) {
	eachFormat(t, func(t *testing.T, s serde.Serde[order], change func(op, note string) []byte) {
		for want, data := range map[string][]byte{
			"truncates":        change("t", ""),
			"REPLICA IDENTITY": change("u", "__debezium_unavailable_value"),
			`no "after"`:       change("u", ""),
			`the op "m"`:       change("m", ""),
		} {
			_, err := s.Decode(orders, data)
			wantError(t, err, want)
		}
	})
	s := debezium.JSON[order]()
	_, err := s.Decode(orders, []byte(`{"note":"unwrapped"}`))
	wantError(t, err, "no Debezium envelope")
	must(s.Decode(orders, []byte(`{"op":"u","after":{"unread":"__debezium_unavailable_value"}}`)))
}

func TestARowIsWrittenAsAnEventThatReadsBack(t *testing.T) {
	eachFormat(t, func(t *testing.T, s serde.Serde[order], _ func(op, note string) []byte) {
		out := serde.Context{Topic: "out"}
		for _, row := range []order{sample("a"), {Placed: mayDay}, {Placed: mayDay, Total: big.NewRat(1000, 1)}} {
			equal(t, must(s.Decode(out, must(s.Encode(out, nil, row)))), row)
		}
	})
}

// readColumn reads one column, which has no schema if schema is empty.
func readColumn[T any](schema, value string) (T, error) {
	type row struct {
		V T `json:"v"`
	}
	event := `{"op":"c","after":{"v":` + value + `}}`
	if schema != "" {
		event = jsonEvent(`{"field":"v",`+schema+`}`, "c", `{"v":`+value+`}`)
	}
	got, err := debezium.JSON[row]().Decode(orders, []byte(event))
	return got.V, err
}

func named(name string) string { return `"name":"io.debezium.` + name + `"` }

const decimalColumn = `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`

func TestJSONColumns(t *testing.T) {
	for _, c := range [][2]string{
		{named("time.Date"), "20209"}, {`"name":"org.apache.kafka.connect.data.Timestamp"`, "1746057600000"},
		{named("time.MicroTimestamp"), "1746057600000000"}, {named("time.NanoTimestamp"), "1746057600000000000"},
		{named("time.ZonedTimestamp"), `"2025-05-01T02:00:00+02:00"`}, {named("time.IsoDate"), `"2025-05-01Z"`},
		{"", `"2025-05-01T00:00:00Z"`},
	} {
		equal(t, must(readColumn[time.Time](c[0], c[1])), mayDay)
	}
	for _, c := range [][2]string{
		{decimalColumn, `"BNI="`}, {decimalColumn, "12.34"}, {`"type":"string"`, `"12.34"`}, {"", `"12.34"`}, {"", "12.34"},
		{named("data.VariableScaleDecimal"), `{"scale":2,"value":"BNI="}`}, {"", `{"scale":2,"value":"BNI="}`},
	} {
		equal(t, must(readColumn[*big.Rat](c[0], c[1])), big.NewRat(1234, 100))
	}
	equal(t, must(readColumn[*big.Rat](`"type":"string"`, `"1000"`)), big.NewRat(1000, 1))
	equal(t, must(readColumn[time.Duration](named("time.ZonedTime"), `"01:30:00Z"`)), 90*time.Minute)
	equal(t, must(readColumn[[]time.Time](`"items":{`+named("time.Date")+`}`, "[20209,20210]")),
		[]time.Time{mayDay, mayDay.AddDate(0, 0, 1)})
	equal(t, must(readColumn[*time.Time](named("time.Date"), "null")), nil)
	equal(t, must(readColumn[int64](named("time.Date"), "20209")), 20209)
}

func failure[T any](_ T, err error) error { return err }

func TestJSONColumnsAreNeverGuessedAt(t *testing.T) {
	wantError(t, failure(readColumn[time.Time]("", "1746057600000")), "schemas.enable")
	wantError(t, failure(readColumn[time.Duration]("", "5400000000")), "schemas.enable")
	wantError(t, failure(readColumn[*big.Rat]("", `"BNI="`)), "no schema gives its scale")
	wantError(t, failure(readColumn[*big.Rat]("", `"1000"`)), "no schema gives its scale")
	wantError(t, failure(readColumn[string](decimalColumn, `"BNI="`)), "big.Rat")
	wantError(t, failure(readColumn[time.Time](named("time.MicroTime"), "1")), "another meaning")
	wantError(t, failure(readColumn[time.Time](named("time.Year"), "2025")), "no known unit")
}

// Each table's name is in its keys' bytes, so equal keys of two tables lie in different partitions.
func TestKeysThatHoldTheirSchemasMustBeRepartitionedToJoin(t *testing.T) {
	keys, values := debezium.JSONKey[orderKey](), debezium.JSON[order]()
	for _, remedied := range []bool{false, true} {
		b := streams.NewBuilder()
		table := func(name string) streams.Table[orderKey, order] {
			events := b.Stream(streams.NewTopic(name, keys, values))
			if remedied {
				events = events.Repartition(name)
			}
			return events.ToTable(name)
		}
		table("orders").Join("both", table("invoices"), func(a, _ order) order { return a })
		d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(3))
		for id := range 20 {
			for _, name := range []string{"orders", "invoices"} {
				d.Queue(raw(name), streams.Record[string, []byte]{Key: keyWithSchema(name, id), Value: jsonChange("c", "new")})
			}
		}
		err := d.TryPipeRecords(raw("orders"))
		if !remedied {
			wantError(t, err, "Repartition")
			continue
		}
		d.Commit()
		equal(t, len(must(d.Contents[orderKey, order]("both"), err)), 20)
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(jsonChange("c", "new"))
	f.Add([]byte(`{"op":"u","after":{"placed":"2025-05-01Z","slot":"10:15:00Z","total":{"scale":2,"value":"BNI="}}}`))
	s := debezium.JSON[order]()
	f.Fuzz(func(t *testing.T, data []byte) {
		row, err := s.Decode(orders, data)
		if err != nil {
			return
		}
		store := serde.Context{Internal: true}
		if stored, err := s.Encode(store, nil, row); err == nil { // JSON has no year past 9999.
			equal(t, must(s.Decode(store, stored)), row)
		}
	})
}

func ExampleJSON() {
	type customer struct {
		Email string `json:"email"`
	}
	type key struct {
		ID int64 `json:"id"`
	}
	customers := streams.NewTopic("shop.public.customers", debezium.JSONKey[key](), debezium.JSON[customer]())
	b := streams.NewBuilder()
	b.Table("customers", customers)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	connector := streams.NewTopic(customers.Name(), serde.String(), serde.String())
	d.Pipe(connector, `{"id":1}`, `{"op":"c","before":null,"after":{"id":1,"email":"ada@example.com"}}`)
	d.Pipe(connector, `{"id":2}`, `{"op":"c","before":null,"after":{"id":2,"email":"bob@example.com"}}`)
	d.Pipe(connector, `{"id":2}`, `{"op":"d","before":{"id":2},"after":null}`)
	fmt.Println(d.Contents[key, customer]("customers"))
	// Output: map[{1}:{ada@example.com}]
}
