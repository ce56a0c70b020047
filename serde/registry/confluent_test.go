package registry_test

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

func api(fake *testutil.Registry) *sr.Client { return must(sr.NewClient(sr.URLs(fake.URL()))) }

func inContext(name string) registry.Policy {
	return registry.Subjects(func(c serde.Context, _ string) string { return ":." + name + ":" + c.Topic + "-value" })
}

type payment struct {
	From string `avro:"from"`
	To   string `avro:"to"`
}

func TestAnIDCountsInItsSubjectsContext(t *testing.T) {
	fake := testutil.NewRegistry(t)
	swapped := `{"type":"record","name":"payment","fields":[{"name":"to","type":"string"},{"name":"from","type":"string"}]}`
	must(fake.RegisterAvro("refunds-value", swapped))
	pay, refunds, want := serde.Context{Topic: "pay"}, serde.Context{Topic: "refunds"}, payment{From: "a", To: "b"}

	teamB := must(avro.New[payment](fake.Client().With(inContext("teamb"))))
	data := must(teamB.Encode(pay, nil, want))
	if !slices.Equal(data, framed(1, 2, 'a', 2, 'b')) {
		t.Fatalf("wrote % x, want the id that the default context has too", data)
	}
	// The registry finds a subject in another context by itself, and one serde may read both.
	plain := must(avro.New[payment](fake.Client()))
	for name, got := range map[string]payment{
		"in the context":             must(teamB.Decode(pay, data)),
		"another topic of that team": must(teamB.Decode(serde.Context{Topic: "copy"}, data)),
		"an unqualified subject":     must(plain.Decode(pay, data)),
		"the default context":        must(plain.Decode(refunds, framed(1, 2, 'b', 2, 'a'))),
	} {
		if got != want {
			t.Errorf("%s: read %v", name, got)
		}
	}
}

func TestReferencesStayInTheirParentsContext(t *testing.T) {
	fake := testutil.NewRegistry(t)
	const party = `{"type":"record","name":"Party","fields":[{"name":"%s","type":"string"},{"name":"%s","type":"string"}]}`
	must(fake.RegisterAvro("party", fmt.Sprintf(party, "to", "from")))
	type deal struct{ Party payment }
	s := must(avro.New[deal](fake.Client().With(inContext("teamb")), avro.Reference("party", fmt.Sprintf(party, "from", "to")),
		avro.Schema(`{"type":"record","name":"Deal","fields":[{"name":"party","type":"Party"}]}`)))
	want := deal{payment{From: "a", To: "b"}}
	if got := must(s.Decode(users, must(s.Encode(users, nil, want)))); got != want {
		t.Errorf("read %v", got)
	}
	if want := []string{":.teamb:party", ":.teamb:users-value", "party"}; !slices.Equal(fake.Subjects(), want) {
		t.Errorf("the subjects are %q", fake.Subjects())
	}
}

// Some registries answer only if the id is under the very subject.
func TestAnIDUnderAnotherSubjectIsStillRead(t *testing.T) {
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("shop.User", userWithAge))
	strict := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("subject") {
			r.URL.Path = "/schemas/ids/99"
		}
		proxyTo(fake).ServeHTTP(w, r)
	})
	must(userSerde(must(registry.New(strict))).Decode(users, framed(id, 0, 0)))
}

// withRules registers a schema with a rule set, and returns its id.
func withRules(t *testing.T, fake *testutil.Registry, schema, rules string) int {
	t.Helper()
	var ruleSet any
	var answer sr.SubjectSchema
	must(0, json.Unmarshal([]byte(rules), &ruleSet))
	must(0, api(fake).Do(t.Context(), http.MethodPost, "/subjects/users-value/versions",
		map[string]any{"schema": schema, "ruleSet": ruleSet}, &answer))
	return answer.ID
}

func oneRule(list, kind, mode, more string) string {
	return fmt.Sprintf(`{%q:[{"name":"pii","kind":"TRANSFORM","type":%q,"mode":%q%s}]}`, list, kind, mode, more)
}

var ownUser = must(avro.SchemaOf[user](avro.Name("shop.User")))

func TestRulesAreNeverSkippedInSilence(t *testing.T) {
	encrypt := oneRule("domainRules", "ENCRYPT", "WRITEREAD", "")
	for _, c := range []struct {
		rules                   string
		stopsWrites, stopsReads bool
	}{
		{encrypt, true, true},
		{oneRule("encodingRules", "ENCRYPT_PAYLOAD", "WRITEREAD", ""), true, true},
		{oneRule("domainRules", "CEL", "WRITE", ""), true, false},
		{oneRule("domainRules", "CEL_FIELD", "READ", ""), false, true},
		{oneRule("migrationRules", "JSONATA", "UPDOWN", ""), false, false}, // The reader has the same schema.
		{oneRule("domainRules", "ENCRYPT", "WRITEREAD", `,"disabled":true`), false, false},
		{strings.Replace(encrypt, "{", `{"enableAt":"GATEWAY",`, 1), false, false},
	} {
		fake := testutil.NewRegistry(t)
		data := framed(withRules(t, fake, ownUser, c.rules), 2, 'a')
		read := func(client *registry.Client, policies ...registry.Policy) error {
			_, err := userSerde(client, policies...).Decode(users, data)
			return err
		}
		check := func(err error, stops bool) {
			if stops {
				wantError(t, err, `"users-value"`, `registry.IgnoreRules("pii")`)
			} else if err != nil {
				t.Errorf("%s: %v", c.rules, err)
			}
		}
		for _, policy := range []registry.Policy{{}, registry.LookUpOnly(), registry.UseLatest(), registry.IgnoreRules("other")} {
			check(write(fake.Client(), policy), c.stopsWrites)
			check(read(fake.Client(), policy), c.stopsReads)
		}
		for _, policy := range []registry.Policy{registry.IgnoreRules("pii"), registry.IgnoreRules()} {
			check(write(fake.Client(), policy), false)
			check(read(fake.Client(), policy), false)
		}
	}
}

func TestARuleOnALaterVersionStopsWritesAndRegistersNothing(t *testing.T) {
	for _, earlier := range []string{ownUser, userWithAge} {
		fake := testutil.NewRegistry(t)
		must(fake.RegisterAvro("users-value", earlier))
		withRules(t, fake, earlier, oneRule("domainRules", "ENCRYPT", "WRITEREAD", ""))
		wantError(t, write(fake.Client()), "ENCRYPT")
		if versions := must(api(fake).SubjectVersions(t.Context(), "users-value")); len(versions) != 2 {
			t.Errorf("the subject has the versions %v", versions)
		}
	}
}

func TestADowngradeRuleStopsAnOlderReader(t *testing.T) {
	fake := testutil.NewRegistry(t)
	must(fake.RegisterAvro("users-value", ownUser))
	id := withRules(t, fake, userWithAge, oneRule("migrationRules", "JSONATA", "DOWNGRADE", ""))
	_, err := userSerde(fake.Client()).Decode(users, framed(id, 0, 0))
	wantError(t, err, "JSONATA")
}

func withHeader(c serde.Context, name string, value []byte) serde.Context {
	c.Headers = append(slices.Clip(c.Headers), serde.Header{Key: name, Value: value})
	return c
}

func TestSchemaIDsInHeaders(t *testing.T) {
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("users-value", userWithAge))
	guid := uuid.MustParse(must(api(fake).SchemaByVersion(t.Context(), "users-value", 1)).GUID)
	s, bare := userSerde(fake.Client()), []byte{0, 2, 'a'} // It starts with a zero, as a prefix does.
	keys, store := serde.Context{Topic: "users", IsKey: true}, serde.Context{Topic: "app-r-repartition", Internal: true}
	const name = "__value_schema_id"
	for what, c := range map[string]struct {
		at   serde.Context
		data []byte
	}{
		"a GUID":                     {withHeader(users, name, append([]byte{1}, guid[:]...)), bare},
		"an id":                      {withHeader(users, name, framed(id)), bare},
		"a key's":                    {withHeader(keys, "__key_schema_id", framed(id)), bare},
		"the last of two":            {withHeader(withHeader(users, name, framed(9)), name, framed(id)), bare},
		"the value's, for a key":     {withHeader(keys, name, framed(9)), framed(id, bare...)},
		"a null one":                 {withHeader(users, name, nil), framed(id, bare...)},
		"one passed on by mistake":   {withHeader(users, name, framed(id)), framed(id, bare...)},
		"one in a repartition topic": {withHeader(store, name, []byte("?")), framed(id, bare...)},
	} {
		if got, err := s.Decode(c.at, c.data); err != nil || got.Name != "a" {
			t.Errorf("%s: read %v, %v", what, got, err)
		}
	}
	_, err := s.Decode(withHeader(users, name, []byte{1, 2}), bare)
	wantError(t, err, "neither an id nor a GUID")
	_, err = s.Decode(withHeader(users, name, bytes.Repeat([]byte{1}, 17)), bare)
	wantError(t, err, "unknown schema id 01010101-")
}

func TestOtherFramingsAreNamed(t *testing.T) {
	s := userSerde(testutil.NewRegistry(t).Client())
	version := strings.Repeat("\xab", 16)
	for data, want := range map[string]string{
		"\x03\x00" + version + "\x02a":          "AWS Glue Schema Registry (schema version abababab-",
		"\x03\x05" + version + "x\x9c":          "AWS Glue",
		"\xc3\x0112345678\x02a":                 "single-object encoding",
		"Obj\x01\x04":                           "container file",
		"\x00\x00\x00\x00\x00\x00\x00\x00\x07a": "Apicurio's ids of 8 bytes",
	} {
		_, err := s.Decode(users, []byte(data))
		wantError(t, err, want)
	}
	_, err := s.Decode(withHeader(users, "apicurio.value.globalId", make([]byte, 8)), []byte("\x02a"))
	wantError(t, err, "Apicurio's serializer")
}

func TestHeadersGoWithEveryRequest(t *testing.T) {
	proxy := proxyTo(testutil.NewRegistry(t))
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		got := r.Header.Get("target-sr-cluster") + r.Header.Get("Confluent-Identity-Pool-Id") + r.Header.Get("Authorization")
		if got != "lsrc-1pool-2Bearer t" {
			t.Errorf("%s %s has the headers %v", r.Method, r.URL, r.Header)
		}
		proxy.ServeHTTP(w, r)
	})
	s := userSerde(must(registry.New(address,
		registry.Header("target-sr-cluster", "lsrc-1"), registry.BearerToken("t"),
		registry.Header("Confluent-Identity-Pool-Id", "pool-2"))))
	must(s.Decode(users, must(s.Encode(users, nil, user{}))))

	for _, bad := range []registry.Option{registry.Header("a b", "c"), registry.Header("a", "secret\r\nX: y")} {
		if _, err := registry.New(address, bad); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want a refusal that hides the value", err)
		}
	}
}

func TestAnUnknownIDCostsFewRequestsAndIsFoundLater(t *testing.T) {
	fake := testutil.NewRegistry(t)
	s, start := userSerde(fake.Client()), time.Now()
	for range 1000 {
		_, err := s.Decode(users, framed(1, 0, 0))
		wantError(t, err, "unknown schema id 1")
	}
	// Each time it asks with the subject and without: twice at first, and then once a second.
	if limit := 2 * (2 + int(time.Since(start).Seconds())); fake.Requests() > limit {
		t.Errorf("%d requests, over %d", fake.Requests(), limit)
	}
	must(fake.RegisterAvro("users-value", userWithAge))
	deadline := time.After(time.Minute)
	for tick := time.Tick(10 * time.Millisecond); ; {
		_, err := s.Decode(users, framed(1, 0, 0))
		if err == nil {
			return
		}
		select {
		case <-tick:
		case <-deadline:
			t.Fatal(err)
		}
	}
}
