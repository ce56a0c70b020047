package avro_test

import (
	"encoding/binary"
	"runtime"
	"strings"
	"testing"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/testutil"
)

func TestBadFramingNamesItsCause(t *testing.T) {
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("users-value", userV1))
	s := must(avro.New[map[string]any](fake.Client(), avro.Schema(userV1)))
	for data, want := range map[string]string{
		"":                                "truncated",
		"\x00\x00\x00":                    "header takes 5 bytes",
		string(framed(id, "04 75")):       "field id: the data is truncated",
		string(framed(id, u1Aged30+"00")): "1 bytes are left after the value",
		string(unhex(u1Aged30)):           "wrong magic byte 0x04",
		string(framed(42, u1Aged30)):      "unknown schema id 42",
		string(framed(-1, u1Aged30)):      "unknown schema id -1",
		`{"id":"u1","age":30}`:            "plain JSON",
		"\ufeff\r\n [1]":                  "plain JSON",
	} {
		_, err := s.Decode(users, []byte(data))
		wantError(t, err, want)
	}
}

func TestPlainNamesDataOfAnotherKind(t *testing.T) {
	s := must(avro.Plain[map[string]any](avro.Schema(userV1)))
	_, err := s.Decode(users, []byte(`{"id":"u1","age":30}`))
	wantError(t, err, "plain JSON")
	_, err = s.Decode(users, framed(1, u1Aged30))
	wantError(t, err, "schema registry header")
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestClaimsAreCheckedBeforeAllocating(t *testing.T) {
	number := func(n int64) []byte { return binary.AppendVarint(nil, n) }
	for _, c := range []struct {
		schema string
		data   []byte
		want   string
	}{
		{`{"type":"array","items":"long"}`, number(4 << 20), "claims 4194304 items"},
		{`{"type":"array","items":"long"}`, append(number(-1<<63), 0), "claims 9223372036854775807 items"},
		{`{"type":"map","values":"null"}`, number(4 << 20), "claims 4194304 items"},
		{`{"type":"array","items":"null"}`, number(4 << 20), "than the limit of 65536"},
		{`"string"`, number(1 << 30), "claims 1073741824 bytes"},
		{`"bytes"`, number(-1), "negative"},
		{`{"type":"fixed","name":"F","size":2000000000}`, nil, "truncated"},
		{`"long"`, unhex("ffffffffffffffffffff01"), "overflows"},
		{`"int"`, number(1 << 31), "does not fit an Avro int"},
		{`"boolean"`, []byte{2}, "boolean"},
		{`["null","int"]`, number(2), "index 2 is out of range"},
		{`{"type":"enum","name":"E","symbols":["A"]}`, number(-1), "index -1 is out of range"},
		{logical("bytes", "big-decimal"), unhex("0e 02 01 feffffff0f"), "over the limit of 1000"},
		{logical("string", "uuid"), unhex("02 78"), "not a UUID"},
		{record("Link", `{"name":"next","type":["null","Link"]}`), []byte(strings.Repeat("\x02", 1<<20)), "deeper than the limit of 256"},
	} {
		s := must(avro.Plain[any](avro.Schema(c.schema)))
		var err error
		if size := allocated(func() { _, err = s.Decode(serde.Context{}, c.data) }); size > 1<<20 {
			t.Errorf("%s: allocated %d bytes", c.schema, size)
		}
		wantError(t, err, c.want)
	}
}

func TestSkippedFieldsHaveTheSameLimits(t *testing.T) {
	nulls := record("R", `{"name":"dropped","type":{"type":"array","items":"null"}}`)
	_, err := resolve[struct{}](t, nulls, "feffffffffffffff7f")
	wantError(t, err, "field dropped", "than the limit")
	_, err = resolve[struct{}](t, record("R", `{"name":"dropped","type":"R"}`), "")
	wantError(t, err, "field dropped", "deeper than the limit")
}

// Otherwise a store could take a value that it can never give back.
func TestWhatCouldNotBeReadIsNotWritten(t *testing.T) {
	wantError(t, encodeError(`{"type":"array","items":"null"}`, make([]struct{}, 1<<17)), "than the limit of 65536")
}

func FuzzFramed(f *testing.F) {
	fake := testutil.NewRegistry(f)
	s := must(avro.New[order](fake.Client(), avro.Schema(orderSchema)))
	current := must(s.Encode(users, nil, sampleOrder))
	older := strings.Replace(orderSchema, `{"name":"note"`,
		`{"name":"gone","type":{"type":"map","values":["null","Line","double"]}},{"name":"note"`, 1)
	must(fake.RegisterAvro("older", older))
	f.Add(current)
	f.Add(append(framed(2, ""), current[5:]...))
	f.Add([]byte(`{"id":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= 5 && data[0] == 0 && binary.BigEndian.Uint32(data[1:]) > 3 {
			data = append(framed(int(data[4]%2+1), ""), data[5:]...) // Each unknown id costs a request.
		}
		value, err := s.Decode(users, data)
		if serde.IsRetryable(err) {
			t.Fatalf("bad data counts as an outage: %v", err)
		}
		if err != nil {
			return
		}
		first := must(s.Encode(users, nil, value))
		if second := must(s.Encode(users, nil, must(s.Decode(users, first)))); string(first) != string(second) {
			t.Fatalf("% x became % x", first, second)
		}
	})
}
