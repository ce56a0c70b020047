package registry_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func raw(topic string) streams.Topic[[]byte, []byte] {
	return streams.NewTopic(topic, serde.Bytes(), serde.Bytes())
}

// An outage must outlast any number of retries that the policy allows.
func TestAnOutageNeverReachesTheDeadLetterTopic(t *testing.T) {
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("users-value", userWithAge))
	var flaky atomic.Bool
	var failed sync.Map
	client := must(registry.New(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if flaky.Load() {
			if _, again := failed.LoadOrStore(r.URL.Path, true); !again {
				fake.FailNext(1)
			}
		}
		proxyTo(fake).ServeHTTP(w, r)
	})))
	policy := streams.DeadLetter("dead").AfterRetries(1, 0)
	b := streams.NewBuilder(streams.OnDecodeError(policy), streams.OnProcessError(policy), streams.OnProduceError(policy))
	b.Stream(streams.NewTopic("users", serde.String(), userSerde(client))).
		GroupByKey().
		Reduce("names", func(all, next user) user { return user{all.Name + next.Name} }).
		ToStream().To(streams.NewTopic("out", serde.String(), userSerde(client)))
	d := testutil.NewDriver(t, must(b.Build()))

	fake.FailNext(1 << 30)
	for _, value := range [][]byte{framed(id, 0, 2, 'a'), framed(42), framed(id, 0, 2, 'b'), framed(id, 0, 2, 'c')} {
		d.Pipe(raw("users"), []byte("k"), value)
	}
	for range 30 {
		d.Advance(time.Second)
	}
	if got, dead := d.Read(raw("out")), d.Read(raw("dead")); len(got)+len(dead) > 0 || fake.Requests() < 5 {
		t.Fatalf("during the outage: results %v, dead letters %v, %d requests", got, dead, fake.Requests())
	}
	// From now on each request fails once, so the store and the sink meet outages too.
	fake.FailNext(0)
	flaky.Store(true)
	var names []string
	for range 40 {
		d.Advance(time.Minute)
		for _, r := range d.Read(raw("out")) {
			names = append(names, string(r.Value[6:]))
		}
	}
	if got := strings.Join(names, " "); got != "a ab abc" {
		t.Errorf("results %q", got)
	}
	if dead := d.Read(raw("dead")); len(dead) != 1 || string(dead[0].Value) != string(framed(42)) {
		t.Errorf("dead letters %v, want only the record with the unknown id", dead)
	}
}

func TestStoredValuesAreResolvedAgainstANewSchema(t *testing.T) {
	type v1 struct {
		ID  string `avro:"id"`
		Age int32  `avro:"age"`
	}
	type v2 struct {
		ID   string `avro:"id"`
		Age  int64  `avro:"age"`
		City string `avro:"city" default:"none"`
	}
	fake := testutil.NewRegistry(t)
	old, current := must(avro.New[v1](fake.Client(), avro.Name("User"))), must(avro.New[v2](fake.Client(), avro.Name("User")))
	// The first release of the application: it neither writes nor reads a city.
	values := &upgradable[v2]{Serde: mapped[v2, v1]{old,
		func(u v2) v1 { return v1{u.ID, int32(u.Age)} },
		func(u v1) v2 { return v2{ID: u.ID, Age: int64(u.Age)} },
	}}
	birthdays := streams.NewTopic("birthdays", serde.String(), serde.String())
	b := streams.NewBuilder()
	b.Use[v2](values)
	b.Stream(birthdays).GroupByKey().Aggregate("users", func() v2 { return v2{Age: 29} }, func(id, _ string, u v2) v2 {
		u.ID = id
		u.Age += 1
		return u
	})
	d := testutil.NewDriver(t, must(b.Build()), testutil.CacheBytes(0))
	d.Pipe(birthdays, "u1", "")
	d.Pipe(birthdays, "u2", "")

	values.Serde = current
	d.Pipe(birthdays, "u2", "")
	want := map[string]v2{"u1": {"u1", 30, "none"}, "u2": {"u2", 31, "none"}}
	for _, source := range []string{"store", "changelog"} {
		if got := d.Contents[string, v2]("users"); !maps.Equal(got, want) {
			t.Errorf("from the %s: %v", source, got)
		}
		d.Restart()
	}
	var ids []byte
	for _, r := range d.Read(raw("test-users-changelog")) {
		ids = append(ids, r.Value[4])
	}
	if !slices.Equal(ids, []byte{1, 1, 2}) {
		t.Errorf("the changelog has the schema ids %v", ids)
	}
}

// upgradable stands for a new release of an application, over the same state.
type upgradable[T any] struct{ serde.Serde[T] }

type mapped[T, Wire any] struct {
	wire serde.Serde[Wire]
	to   func(T) Wire
	from func(Wire) T
}

func (m mapped[T, Wire]) Encode(c serde.Context, dst []byte, v T) ([]byte, error) {
	return m.wire.Encode(c, dst, m.to(v))
}

func (m mapped[T, Wire]) Decode(c serde.Context, data []byte) (T, error) {
	v, err := m.wire.Decode(c, data)
	return m.from(v), err
}
