package jsonschema_test

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/jsonschema"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

type user struct {
	Name string `json:"name"`
	Age  int64  `json:"age,omitzero"`
}

const (
	userSchema = `{"title":"User","type":"object","required":["name"],
		"properties":{"name":{"type":"string"},"age":{"type":"integer","minimum":0}}}`
	// firstID is the header of the first schema in a registry.
	firstID = "\x00\x00\x00\x00\x01"
)

var users = serde.Context{Topic: "users"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || serde.IsRetryable(err) || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want a final error with %q", err, part)
	}
}

// registered returns a serde whose schema has the first id.
func registered(t testing.TB, options ...jsonschema.Option) serde.Serde[user] {
	s := must(jsonschema.New[user](testutil.NewRegistry(t).Client(), userSchema, options...))
	must(s.Encode(users, nil, user{}))
	return s
}

func TestRoundTrip(t *testing.T) {
	fake := testutil.NewRegistry(t)
	s := must(jsonschema.New[user](fake.Client().With(registry.RecordSubjects()), userSchema))
	want := user{"Åsa", 1<<53 + 1}
	data := must(s.Encode(users, nil, want))
	if string(data) != firstID+`{"name":"Åsa","age":9007199254740993}` || must(s.Decode(users, data)) != want {
		t.Errorf("wrote %q", data)
	}
	got := must(must(sr.NewClient(sr.URLs(fake.URL()))).SchemaByVersion(t.Context(), "User", 1))
	if got.Type != sr.TypeJSON || got.Schema.Schema != userSchema {
		t.Errorf("registered %+v", got)
	}
}

func TestAnInvalidValueIsNotWritten(t *testing.T) {
	_, err := registered(t).Encode(users, nil, user{Age: -1})
	wantError(t, err, "/age")
}

func TestUnknownMembersAreIgnoredUnlessAskedOtherwise(t *testing.T) {
	data := []byte(firstID + `{"name":"a","city":"b"}`)
	if got := must(registered(t).Decode(users, data)); got.Name != "a" {
		t.Errorf("got %v", got)
	}
	_, err := registered(t, jsonschema.JSONOptions(json.RejectUnknownMembers(true))).Decode(users, data)
	wantError(t, err, "city")
}

func TestUseLatestChecksAgainstThatSchema(t *testing.T) {
	fake := testutil.NewRegistry(t)
	must(must(jsonschema.New[user](fake.Client(), userSchema)).Encode(users, nil, user{}))
	_, err := must(jsonschema.New[user](fake.Client().With(registry.UseLatest()), `{}`)).Encode(users, nil, user{Age: -1})
	wantError(t, err, "/age")
}

func TestBadInputNamesItsCause(t *testing.T) {
	s := registered(t)
	for data, want := range map[string]string{
		firstID:                                 "empty",
		firstID + `{"name":`:                    "unexpected EOF",
		firstID + `{"age":1}`:                   "missing property 'name'",
		firstID + `{"name":"a","name":"b"}`:     "duplicate",
		firstID + `{"name":"a"} {}`:             "after top-level value",
		firstID + `{"name":"a","age":1e999999}`: "over the limit of 1000",
		firstID + strings.Repeat("[", 300):      "deeper than the limit of 256",
		`{"name":"a"}`:                          "plain JSON",
	} {
		_, err := s.Decode(users, []byte(data))
		wantError(t, err, want)
	}
}

func TestReferences(t *testing.T) {
	fake := testutil.NewRegistry(t)
	s := must(jsonschema.New[user](fake.Client(), `{"properties":{"age":{"$ref":"age.json"}}}`,
		jsonschema.Reference("natural.json", "natural", `{"minimum":0}`),
		jsonschema.Reference("age.json", "age", `{"$ref":"natural.json"}`)))
	must(s.Decode(users, must(s.Encode(users, nil, user{Age: 1}))))
	_, err := s.Encode(users, nil, user{Age: -1})
	wantError(t, err, "minimum")
	if want := []string{"age", "natural", "users-value"}; !slices.Equal(fake.Subjects(), want) {
		t.Errorf("subjects %q", fake.Subjects())
	}
}

func TestARefIsNeverLoaded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(path, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	fake := testutil.NewRegistry(t)
	for _, location := range []string{"file://" + filepath.ToSlash(path), fake.URL() + "/schema.json"} {
		_, err := jsonschema.New[user](fake.Client(), `{"$ref":"`+location+`"}`)
		wantError(t, err, "jsonschema.Reference")
	}
}

func FuzzFramed(f *testing.F) {
	s := registered(f)
	f.Add(`{"name":"a","age":3,"more":[1.5e3,{"b":null}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		value, err := s.Decode(users, []byte(firstID+body))
		if serde.IsRetryable(err) {
			t.Fatalf("bad data counts as an outage: %v", err)
		}
		if err == nil && must(s.Decode(users, must(s.Encode(users, nil, value)))) != value {
			t.Fatalf("%v does not survive a round trip", value)
		}
	})
}

// readMember reads {"v": value} under a schema for v.
func readMember[T any](t *testing.T, schema, value string) (T, error) {
	t.Helper()
	type object struct {
		V T `json:"v"`
	}
	fake := testutil.NewRegistry(t)
	whole := `{"properties":{"v":` + schema + `}}`
	api := must(sr.NewClient(sr.URLs(fake.URL())))
	must(api.RegisterSchema(t.Context(), "users-value", sr.Schema{Schema: whole, Type: sr.TypeJSON}, -1, -1))
	got, err := must(jsonschema.New[object](fake.Client(), whole)).Decode(users, []byte(firstID+`{"v":`+value+`}`))
	return got.V, err
}

func TestPatternsAreECMAScripts(t *testing.T) {
	for pattern, c := range map[string]struct{ good, bad string }{
		`^(?=.*\\d)(?!.*\\s).{4,}$`: {"abc1", "ab 1"},
		`(?<!-)\\b7`:                {"7", "-7"},
		`^(\\w)\\1$`:                {"aa", "ab"},
		`^(?!x)\\p{L}\\u00e9$`:      {"åé", "1é"},
		`^(?!x)a\\-b$`:              {"a-b", "ab"},
	} {
		schema := `{"pattern":"` + pattern + `"}`
		if got, err := readMember[string](t, schema, `"`+c.good+`"`); got != c.good {
			t.Errorf("%s refuses %q: %v", pattern, c.good, err)
		}
		_, err := readMember[string](t, schema, `"`+c.bad+`"`)
		wantError(t, err, "does not match")
	}
}

func TestAPatternThatTakesTooLongIsAnErrorEvenUnderNot(t *testing.T) {
	_, err := readMember[string](t, `{"not":{"pattern":"^(?=a)(a|aa)+\\1b"}}`, `"`+strings.Repeat("a", 200)+`cb"`)
	wantError(t, err, "gave no answer")
}

func TestTimesAsProducersWriteThem(t *testing.T) {
	const dateTime = `{"type":"string","format":"date-time"}`
	want := time.Date(2025, 5, 1, 10, 15, 0, 0, time.UTC)
	for _, text := range []string{
		"2025-05-01T10:15:00Z", "2025-05-01T10:15:00", "2025-05-01T10:15", "2025-05-01 10:15:00.000", "2025-05-01t10:15:00z",
		"2025-05-01T12:15:00.000+0200", "2025-05-01T05:15:00-05", "2025-05-01T10:14:60Z",
	} {
		if got, err := readMember[*time.Time](t, dateTime, `"`+text+`"`); err != nil || !got.Equal(want) {
			t.Errorf("%s is read as %v, %v", text, got, err)
		}
		if got, err := readMember[string](t, dateTime, `"`+text+`"`); got != text {
			t.Errorf("%s is read as the string %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"2025-05-01", "2025-02-30T10:15:00", "2025-05-01T25:00:00", "01/05/2025 10:15"} {
		_, err := readMember[string](t, dateTime, `"`+text+`"`)
		wantError(t, err, "date-time")
	}
	must(readMember[string](t, `{"format":"time"}`, `"10:15:00"`))
}

func TestBrokenUnicodeMattersOnlyWhereItIsRead(t *testing.T) {
	must(registered(t).Decode(users, []byte(firstID+`{"name":"a","bio":"\ud83d"}`)))
	_, err := registered(t).Decode(users, []byte(firstID+`{"name":"\ud83d"}`))
	wantError(t, err, "surrogate")
}
