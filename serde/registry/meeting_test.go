package registry_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type rawRecord = streams.Record[[]byte, []byte]

// A foreign-key join places its requests by its own bytes for the key, and the table's producer by its.
func TestAForeignKeyJoinMeetsOrReportsWhoeverComesFirst(t *testing.T) {
	const rows = 30
	documented := strings.Replace(ownUser, "{", `{"doc":"Theirs.",`, 1)
	for name, c := range map[string]struct {
		schema         string
		lead           []byte // What the key holds ahead of the name.
		inHeader       bool
		producerIsLate bool
		meet           bool
	}{
		"the same schema":               {schema: ownUser, meet: true},
		"the same schema, late":         {schema: ownUser, producerIsLate: true, meet: true},
		"another id":                    {schema: documented, meet: true},
		"another id, late":              {schema: documented, producerIsLate: true},
		"a field that the reader drops": {schema: userWithAge, lead: []byte{8}},
		"the id in a header":            {schema: ownUser, inHeader: true},
	} {
		t.Run(name, func(t *testing.T) {
			fake := testutil.NewRegistry(t)
			text := func(name string) streams.Topic[string, string] {
				return streams.NewTopic(name, serde.String(), serde.String())
			}
			b := streams.NewBuilder()
			users := b.Table("users", streams.NewTopic("users", userSerde(fake.Client()), serde.String()))
			b.Table("orders", text("orders")).JoinForeign("join", users,
				func(_, name string) (user, bool) { return user{name}, true }, func(_, row string) string { return row })
			d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(6))
			steps := []func() error{
				func() error {
					id := must(fake.RegisterAvro("users-key", c.schema))
					var records []rawRecord
					for i := range rows {
						r := rawRecord{Key: fmt.Appendf(slices.Clone(c.lead), "\x04%02d", i), Value: []byte("row")}
						if c.inHeader {
							r.Headers = []serde.Header{{Key: "__key_schema_id", Value: framed(id)}}
						} else {
							r.Key = framed(id, r.Key...)
						}
						records = append(records, r)
					}
					return d.TryPipeRecords(raw("users"), records...)
				},
				func() error {
					for i := range rows {
						d.Queue(text("orders"), streams.Record[string, string]{Key: fmt.Sprint("o", i), Value: fmt.Sprintf("%02d", i)})
					}
					return d.TryPipeRecords(text("orders"))
				},
			}
			if c.producerIsLate {
				slices.Reverse(steps)
			}
			for _, step := range steps {
				if err := step(); err != nil {
					if c.meet || !strings.Contains(err.Error(), "Repartition") {
						t.Fatal(err)
					}
					return
				}
				d.Commit()
			}
			if got := len(d.Contents[string, string]("join")); got != rows || !c.meet {
				t.Errorf("%d results and no error", got)
			}
		})
	}
}

func TestASinkDropsTheHeaderThatNamedItsInputsSchema(t *testing.T) {
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("users-value", userWithAge))
	users := func(name string) streams.Topic[string, user] {
		return streams.NewTopic(name, serde.String(), userSerde(fake.Client()))
	}
	b := streams.NewBuilder()
	b.Stream(users("users")).Repartition("through").To(users("out"))
	b.Stream(raw("users")).To(raw("copy"))
	d := testutil.NewDriver(t, must(b.Build()))
	d.PipeRecords(raw("users"), rawRecord{
		Value:   []byte{0, 2, 'a'},
		Headers: []serde.Header{{Key: "__value_schema_id", Value: framed(id)}, {Key: "trace", Value: []byte("1")}},
	})
	d.Commit()
	out := d.Read(users("out"))
	if len(out) != 1 || out[0].Value.Name != "a" || len(out[0].Headers) != 1 || out[0].Headers[0].Key != "trace" {
		t.Errorf("wrote %v", out)
	}
	if copied := d.Read(users("copy")); len(copied) != 1 || copied[0].Value.Name != "a" {
		t.Errorf("bytes that pass through need their header, but read as %v", copied)
	}
}

func TestAnAvroNullAsTheWholeValueDeletesItsRow(t *testing.T) {
	fake := testutil.NewRegistry(t)
	id := must(fake.RegisterAvro("users-value", `["null",`+ownUser+`]`))
	b := streams.NewBuilder()
	b.Table("users", streams.NewTopic("users", serde.String(), must(avro.New[user](fake.Client()))))
	d := testutil.NewDriver(t, must(b.Build()))
	d.Pipe(raw("users"), []byte("a"), framed(id, 2, 2, 'a'))
	d.Pipe(raw("users"), []byte("b"), framed(id, 2, 2, 'b'))
	d.Pipe(raw("users"), []byte("a"), framed(id, 0))
	if got := d.Contents[string, user]("users"); len(got) != 1 || got["b"].Name != "b" {
		t.Errorf("the table holds %v", got)
	}
}
