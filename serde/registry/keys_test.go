package registry_test

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type key struct {
	ID int64 `avro:"id"`
}

func keySchema(name string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":"id","type":"long"}]}`, name)
}

// documented is a compatible change that leaves the keys' own bytes as they are.
func documented(schema string) string { return `{"doc":"now with words",` + schema[1:] }

// shop joins orders with customers, which other teams write.
type shop struct {
	fake              *testutil.Registry
	orders, customers streams.Topic[key, string]
	joined            streams.Topic[key, string]
}

const shopKeys = 20

func newShop(fake *testutil.Registry, policies ...registry.Policy) shop {
	keys := must(avro.New[key](must(registry.New(fake.URL())).With(policies...)))
	topic := func(name string) streams.Topic[key, string] { return streams.NewTopic(name, keys, serde.String()) }
	return shop{fake, topic("orders"), topic("customers"), topic("joined")}
}

func (s shop) start(t *testing.T, prepare func(streams.Stream[key, string]) streams.Stream[key, string]) *testutil.Driver {
	b := streams.NewBuilder()
	orders := b.Stream(s.orders)
	if prepare != nil {
		orders = prepare(orders)
	}
	orders.JoinTable("join", b.Table("customers", s.customers), func(order, customer string) string { return order + customer }).
		To(s.joined)
	return testutil.NewDriver(t, must(b.Build()), testutil.Partitions(4))
}

// produce writes every key under a schema id, placed by those bytes.
func produce(d *testutil.Driver, topic string, id int) error {
	var records []streams.Record[[]byte, []byte]
	for n := range int64(shopKeys) {
		records = append(records, streams.Record[[]byte, []byte]{Key: binary.AppendVarint(framed(id), n), Value: []byte("x")})
	}
	return d.TryPipeRecords(raw(topic), records...)
}

func (s shop) wantAllJoined(t *testing.T, d *testutil.Driver, customerID, orderID int) {
	t.Helper()
	if err := produce(d, "customers", customerID); err != nil {
		t.Fatal(err)
	}
	if err := produce(d, "orders", orderID); err != nil {
		t.Fatal(err)
	}
	if got := len(d.Read(s.joined)); got != shopKeys {
		t.Errorf("%d of %d orders found their customer", got, shopKeys)
	}
}

func TestKeysUnderOneForeignIDJoin(t *testing.T) {
	s := newShop(testutil.NewRegistry(t))
	id := must(s.fake.RegisterAvro("customers-key", keySchema("CustomerKey")))
	must(s.fake.RegisterAvro("orders-key", keySchema("CustomerKey")))
	s.wantAllJoined(t, s.start(t, nil), id, id)
}

func TestKeysUnderTwoIDsAreReported(t *testing.T) {
	s := newShop(testutil.NewRegistry(t))
	d := s.start(t, nil)
	if err := produce(d, "customers", must(s.fake.RegisterAvro("customers-key", keySchema("CustomerKey")))); err != nil {
		t.Fatal(err)
	}
	orderID := must(s.fake.RegisterAvro("orders-key", keySchema("OrderKey")))
	want := []string{fmt.Sprintf(`"orders" has schema id %d`, orderID), `"customers" holds the ids [1]`, "Repartition"}
	wantError(t, produce(d, "orders", orderID), want...)

	// After a restart, or on another machine, no customer's key may ever come by.
	wantError(t, produce(newShop(s.fake).start(t, nil), "orders", orderID), want...)
	wantError(t, produce(newShop(s.fake, registry.KeyID(orderID)).start(t, nil), "orders", orderID), want...)
}

func TestARepartitionTakesTheKeyIDOfTheTopicItJoins(t *testing.T) {
	for name, prepare := range map[string]func(streams.Stream[key, string]) streams.Stream[key, string]{
		"explicit": func(s streams.Stream[key, string]) streams.Stream[key, string] { return s.Repartition("orders") },
		"after a new key": func(s streams.Stream[key, string]) streams.Stream[key, string] {
			return s.SelectKey(func(k key, _ string) key { return k })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(testutil.NewRegistry(t))
			customerID := must(s.fake.RegisterAvro("customers-key", keySchema("CustomerKey")))
			s.wantAllJoined(t, s.start(t, prepare), customerID, must(s.fake.RegisterAvro("orders-key", keySchema("OrderKey"))))
		})
	}
}

func TestKeyIDNamesTheOneInUseAmongASubjectsVersions(t *testing.T) {
	fake := testutil.NewRegistry(t)
	var oldID, id int
	for _, subject := range []string{"customers-key", "orders-key"} {
		oldID = must(fake.RegisterAvro(subject, keySchema("Key")))
		id = must(fake.RegisterAvro(subject, documented(keySchema("Key"))))
	}
	wantError(t, produce(newShop(fake).start(t, nil), "customers", id), "holds the ids [1 2]", "registry.KeyID")

	s := newShop(fake, registry.KeyID(id))
	d := s.start(t, nil)
	s.wantAllJoined(t, d, id, id)
	wantError(t, produce(d, "orders", oldID), "registry.KeyID names id 2")
}

func TestKeysThatNoSubjectVouchesForAreReported(t *testing.T) {
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("Key", keySchema("Key")))
	wantError(t, produce(newShop(fake).start(t, nil), "orders", id), `no subject "orders-key"`)
	wantError(t, produce(newShop(fake, registry.RecordSubjects()).start(t, nil), "orders", id), "subject strategy")
	s := newShop(fake, registry.KeyID(id))
	s.wantAllJoined(t, s.start(t, nil), id, id)
}

func TestOneTopicWithTwoKeyIDsIsCountedOnlyAfterARepartition(t *testing.T) {
	s := newShop(testutil.NewRegistry(t))
	ids := []int{
		must(s.fake.RegisterAvro("orders-key", keySchema("Key"))), must(s.fake.RegisterAvro("orders-key", documented(keySchema("Key")))),
	}
	b := streams.NewBuilder()
	b.Stream(s.orders).GroupByKey().Count("counts")
	wantError(t, produce(testutil.NewDriver(t, must(b.Build())), "orders", ids[0]), "Repartition")

	b = streams.NewBuilder()
	b.Stream(s.orders).Repartition("orders").GroupByKey().Count("counts")
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(4))
	for _, id := range ids {
		if err := produce(d, "orders", id); err != nil {
			t.Fatal(err)
		}
	}
	counts := d.Contents[key, int64]("counts")
	for n := range int64(shopKeys) {
		if counts[key{n}] != 2 {
			t.Fatalf("counts %v, want 2 of each", counts)
		}
	}
}

func TestAChangedKeySchemaNeverOrphansWhatIsWritten(t *testing.T) {
	for _, c := range []serde.Context{{Topic: "app-counts-changelog", Internal: true, IsKey: true}, {Topic: "out", IsKey: true}} {
		fake := testutil.NewRegistry(t)
		encode := func(schema string, policies ...registry.Policy) ([]byte, error) {
			return must(avro.New[key](fake.Client().With(policies...), avro.Schema(schema))).Encode(c, nil, key{7})
		}
		before, changed := must(encode(keySchema("Key"))), documented(keySchema("Key"))
		_, err := encode(changed)
		wantError(t, err, c.Topic, "schema id 1", "registry.KeyID")
		if after := must(encode(changed, registry.KeyID(1))); string(after) != string(before) {
			t.Errorf("% x became % x", before, after)
		}
		must(encode(keySchema("Key"))) // The refusal registered nothing, so a rollback works.
		if _, err := encode(changed, registry.MixedKeyIDs()); (err != nil) != c.Internal {
			t.Errorf("%s with MixedKeyIDs: %v", c.Topic, err)
		}
	}
}

func TestEveryKindOfJoinMatchesOrReportsKeysUnderTwoIDs(t *testing.T) {
	type stream = streams.Stream[key, string]
	concat := func(order, customer string) string { return order + customer }
	sameKey := func(k key, _ string) (key, bool) { return k, true }
	for name, c := range map[string]struct {
		join     func(*streams.Builder, shop) stream
		reported bool
	}{
		"streams": {reported: true, join: func(b *streams.Builder, s shop) stream {
			return b.Stream(s.orders).Join("join", b.Stream(s.customers), streams.JoinWithin(time.Hour), concat)
		}},
		"streams, repartitioned": {join: func(b *streams.Builder, s shop) stream {
			return b.Stream(s.orders).Repartition("o").Join("join", b.Stream(s.customers).
				Repartition("c"), streams.JoinWithin(time.Hour), concat)
		}},
		"tables": {reported: true, join: func(b *streams.Builder, s shop) stream {
			return b.Table("o", s.orders).Join("join", b.Table("c", s.customers), concat).ToStream()
		}},
		"foreign key": {join: func(b *streams.Builder, s shop) stream {
			return b.Table("o", s.orders).JoinForeign("join", b.Table("c", s.customers), sameKey, concat).ToStream()
		}},
		"global table": {join: func(b *streams.Builder, s shop) stream {
			return b.Stream(s.orders).JoinGlobal(b.GlobalTable("c", s.customers), sameKey, concat)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s, b := newShop(testutil.NewRegistry(t)), streams.NewBuilder()
			customerID := must(s.fake.RegisterAvro("customers-key", keySchema("CustomerKey")))
			orderID := must(s.fake.RegisterAvro("orders-key", keySchema("OrderKey")))
			c.join(b, s).To(s.joined)
			d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(4))
			if c.reported {
				wantError(t, produce(d, "orders", orderID), "different partitions")
			} else {
				s.wantAllJoined(t, d, customerID, orderID)
			}
		})
	}
}
