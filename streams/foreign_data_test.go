package streams_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// These tests write their input with textTopic, as another team's producer would.

type rowKey struct {
	ID int `json:"id"`
}

var rowKeys = serde.JSON[rowKey]()

func keyedTopic(name string) streams.Topic[rowKey, string] {
	return streams.NewTopic(name, rowKeys, serde.String())
}

// The ways in which producers write the key with an id.
const (
	compactKey = `{"id":%d}`
	spacedKey  = `{"id": %d}`
	widerKey   = `{"id":%d,"tenant":"a"}`
)

const rowCount = 60

// pipeRows sends a row for each id, and returns the error that stops the application.
func pipeRows(d *testutil.Driver, topic, keyFormat string) error {
	var records []text
	for id := range rowCount {
		records = append(records, text{Key: fmt.Sprintf(keyFormat, id), Value: fmt.Sprint(id)})
	}
	return d.TryPipeRecords(textTopic(topic), records...)
}

func keyInValue(_ rowKey, value string) (key rowKey) {
	_, _ = fmt.Sscan(value, &key.ID)
	return key
}

// meetings holds each way for the keys of the topics "left" and "right" to meet.
var meetings = map[string]struct {
	// repartitions says that the library places the left side.
	repartitions bool
	add          func(left, right streams.Stream[rowKey, string]) streams.Stream[rowKey, string]
}{
	"foreign-key join": {true, func(left, right streams.Stream[rowKey, string]) streams.Stream[rowKey, string] {
		foreignKey := func(key rowKey, value string) (rowKey, bool) { return keyInValue(key, value), true }
		return left.ToTable("left").JoinForeign("join", right.ToTable("right"), foreignKey, bothTexts).ToStream()
	}},
	"stream-table join after a new key": {true, func(left, right streams.Stream[rowKey, string]) streams.Stream[rowKey, string] {
		return left.SelectKey(keyInValue).JoinTable("join", right.ToTable("right"), bothTexts)
	}},
	"stream-table join": {false, func(left, right streams.Stream[rowKey, string]) streams.Stream[rowKey, string] {
		return left.JoinTable("join", right.ToTable("right"), bothTexts)
	}},
	"table join": {false, func(left, right streams.Stream[rowKey, string]) streams.Stream[rowKey, string] {
		return left.ToTable("left").Join("join", right.ToTable("right"), bothTexts).ToStream()
	}},
	"stream join": {false, func(left, right streams.Stream[rowKey, string]) streams.Stream[rowKey, string] {
		return left.Join("join", right, streams.JoinBetween(time.Hour, time.Hour), bothTexts)
	}},
	"aggregation": {false, func(left, right streams.Stream[rowKey, string]) streams.Stream[rowKey, string] {
		return left.Merge(right).GroupByKey().Reduce("both", bothTexts).ToStream().
			Filter(func(_ rowKey, value string) bool { return strings.Contains(value, "+") })
	}},
}

func bothTexts(a, b string) string { return a + "+" + b }

func TestEqualKeysInOtherBytesMeetOrAreReported(t *testing.T) {
	const remedy = "Repartition"
	for name, meeting := range meetings {
		run := func(t *testing.T, leftKey, rightKey string, partitions int, remedied bool) error {
			b := streams.NewBuilder()
			left, right := b.Stream(keyedTopic("left")), b.Stream(keyedTopic("right"), streams.VerifyPartitioning())
			if remedied {
				left = left.Repartition("left-keys")
				right = right.Repartition("right-keys")
			}
			meeting.add(left, right).To(keyedTopic("out"))
			d := drive(t, b, testutil.Partitions(partitions))
			if err := pipeRows(d, "right", rightKey); err != nil {
				return err
			}
			if err := pipeRows(d, "left", leftKey); err != nil {
				return err
			}
			d.Commit()
			results := d.Read(keyedTopic("out"))
			equal(t, len(results), rowCount)
			for _, r := range results {
				equal(t, r.Value, fmt.Sprintf("%d+%[1]d", r.Key.ID))
			}
			return nil
		}
		for _, keys := range [][2]string{
			{compactKey, compactKey}, {compactKey, spacedKey}, {spacedKey, compactKey}, {compactKey, widerKey},
			{spacedKey, widerKey}, {spacedKey, spacedKey}, {widerKey, widerKey},
		} {
			t.Run(name+" "+keys[0]+keys[1], func(t *testing.T) {
				meet := keys[0] == keys[1]
				if meeting.repartitions {
					meet = keys[1] == compactKey
				}
				if err := run(t, keys[0], keys[1], 6, false); meet != (err == nil) || !meet && !strings.Contains(err.Error(), remedy) {
					t.Errorf("got %v, though that the keys meet is %v", err, meet)
				}
				if err := errors.Join(run(t, keys[0], keys[1], 6, true), run(t, keys[0], keys[1], 1, false)); err != nil {
					t.Errorf("with the remedy, or with one partition: %v", err)
				}
			})
		}
	}
}

func TestNoPolicySkipsOneOfTwoSpellings(t *testing.T) {
	b := streams.NewBuilder(streams.OnDecodeError(streams.Skip()))
	b.Stream(streams.NewTopic("in", serde.UUID(), serde.String())).GroupByKey().Count("counts")
	d := drive(t, b, testutil.Partitions(2))
	var records []text
	for i := range byte(20) {
		id := uuid.UUID{0xab, i}.String()
		records = append(records, text{Key: id}, text{Key: strings.ToUpper(id)})
	}
	if err := d.TryPipeRecords(textTopic("in"), records...); err == nil || !strings.Contains(err.Error(), "in upper case") {
		t.Errorf("got %v", err)
	}
}

func TestQueriesAndGlobalTablesFindKeysInOtherBytes(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("rows", keyedTopic("in"))
	b.Stream(keyedTopic("events")).GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("counts")
	b.GlobalTable("global", keyedTopic("all"))
	d := drive(t, b, testutil.Partitions(6))
	err := errors.Join(pipeRows(d, "in", spacedKey), pipeRows(d, "events", widerKey),
		pipeRows(d, "all", spacedKey), pipeRows(d, "all", widerKey))
	equal(t, err, nil)
	d.Commit()
	counts, err := d.Stores().Window[rowKey, int64]("counts")
	equal(t, err, nil)
	for id := range rowCount + 1 {
		for _, name := range []string{"rows", "global"} {
			rows, err := d.Stores().KeyValue[rowKey, string](name)
			equal(t, err, nil)
			_, found, err := rows.Get(t.Context(), rowKey{id})
			equal(t, err, nil)
			equal(t, found, id < rowCount)
		}
		_, found, err := counts.Get(t.Context(), rowKey{id}, d.Now().Truncate(time.Hour))
		equal(t, err, nil)
		equal(t, found, id < rowCount)
	}
}

type account struct {
	Millis int64     `json:"millis"`
	At     time.Time `json:"at"`
}

func TestATombstoneDeletesItsRowWhateverTheExtractorMakesOfIt(t *testing.T) {
	type record = streams.Record[string, *account]
	rowTime := time.UnixMilli(5000).UTC()
	extractors := map[string]func(record) (time.Time, error){
		"a nil pointer": func(r record) (time.Time, error) { return r.Value.At, nil },
		"the zero time": func(r record) (time.Time, error) { return cmp.Or(r.Value, &account{}).At, nil },
		"1970":          func(r record) (time.Time, error) { return time.UnixMilli(cmp.Or(r.Value, &account{}).Millis), nil },
		"an error": func(r record) (time.Time, error) {
			if r.NullValue {
				return time.Time{}, errors.New("no time")
			}
			return r.Value.At, nil
		},
	}
	type topic = streams.Topic[string, *account]
	tables := map[string]func(*streams.Builder, topic) streams.Table[string, *account]{
		"Table": func(b *streams.Builder, in topic) streams.Table[string, *account] { return b.Table("rows", in) },
		"versioned": func(b *streams.Builder, in topic) streams.Table[string, *account] {
			return b.Table("rows", in, streams.Versioned(time.Second))
		},
		"ToTable": func(b *streams.Builder, in topic) streams.Table[string, *account] {
			return b.Stream(in).Repartition("keys").ToTable("rows")
		},
	}
	in := streams.NewTopic("in", serde.String(), serde.JSON[*account]())
	out := streams.NewTopic("out", in.KeySerde(), in.ValueSerde())
	for extractor, extract := range extractors {
		for table, add := range tables {
			t.Run(table+" with "+extractor, func(t *testing.T) {
				b := streams.NewBuilder()
				add(b, in.WithTimestamp(extract)).ToStream().To(out)
				d := drive(t, b)
				d.Pipe(in, "k", &account{Millis: 5000, At: rowTime})
				d.Commit()
				d.Restart() // The partition's time is committed.
				d.PipeRecords(in, record{Key: "k", NullValue: true})
				d.Commit()
				got := d.Read(out)
				equal(t, got[1:], []record{{Key: "k", NullValue: true, Time: rowTime}})
			})
		}
	}
}

func TestATombstoneKeepsATimeThatItsExtractorFinds(t *testing.T) {
	byKey := func(r text) (time.Time, error) { return time.Parse(time.DateOnly, r.Key) }
	b := streams.NewBuilder()
	b.Table("rows", textTopic("in").WithTimestamp(byKey)).ToStream().To(textTopic("out"))
	b.GlobalTable("global", textTopic("all").WithTimestamp(func(r text) (time.Time, error) { return time.Parse(time.DateOnly, r.Value) }))
	b.Stream(textTopic("events").WithTimestamp(func(text) (time.Time, error) { return time.Time{}, nil })).To(textTopic("out"))
	d := drive(t, b)
	for _, topic := range []string{"in", "all", "events"} {
		d.PipeRecords(textTopic(topic), text{Key: "2025-05-01", Value: "2025-06-01"}, text{Key: "2025-06-01", Value: "2025-06-01"})
		d.Commit()
		d.PipeRecords(textTopic(topic), text{Key: "2025-05-01", NullValue: true})
		d.Commit()
	}
	equal(t, d.Read(textTopic("out"))[2:], []text{{Key: "2025-05-01", NullValue: true, Time: time.Date(2025, 5, 1, 0, 0, 0, 0, time.UTC)}})
	equal(t, d.Contents[string, string]("global"), map[string]string{"2025-06-01": "2025-06-01"})
	equal(t, d.Dropped("timestamp before 1970"), 3) // A stream's extractor may still drop its tombstones.
}

func TestTheJSONTextNullIsANull(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("structs", streams.NewTopic("structs", serde.String(), serde.JSON[account]()))
	b.Table("pointers", streams.NewTopic("pointers", serde.String(), serde.JSON[*account]()))
	b.Table("keys", keyedTopic("keys"))
	d := drive(t, b)
	for _, topic := range []string{"structs", "pointers"} {
		d.PipeRecords(textTopic(topic),
			text{Key: "a", Value: `{"millis":1}`}, text{Key: "b", Value: "{}"}, text{Key: "a", Value: " null\n"})
	}
	d.Pipe(textTopic("keys"), "null", "x")
	d.Commit()
	d.Restart()
	equal(t, d.Contents[string, account]("structs"), map[string]account{"b": {}})
	equal(t, d.Contents[string, *account]("pointers"), map[string]*account{"a": nil, "b": {}})
	equal(t, d.Contents[rowKey, string]("keys"), nil)
	equal(t, d.Dropped("null key"), 1)
}

func TestNamedPrimitivesNeedNoSerdeAndLieWhereTheirPrimitivesDo(t *testing.T) {
	type userID string
	b := streams.NewBuilder()
	users := b.Table("users", streams.NewTopic("users", serde.Named[userID](), serde.String()))
	b.Stream(textTopic("clicks")).
		GroupBy(func(_, user string) userID { return userID(user) }).Count("clicks").
		Join("named", users, func(count int64, name string) string { return fmt.Sprint(name, count) }).
		ToStream().To(streams.NewTopic("out", serde.Named[userID](), serde.String()))
	d := drive(t, b, testutil.Partitions(6))
	var want []string
	for id := range 12 {
		d.Pipe(textTopic("users"), fmt.Sprint("u", id), "name")
		d.Pipe(textTopic("clicks"), "page", fmt.Sprint("u", id))
		d.Commit()
		want = append(want, fmt.Sprintf("u%d=name1", id))
	}
	equal(t, pairs(d.Read(textTopic("out"))), want)
}

func TestAnInputsValueSerdeServesItsTypeAfterAJoin(t *testing.T) {
	accounts := streams.NewTopic("accounts", serde.String(), serde.JSON[account]())
	join := func(b *streams.Builder) {
		b.Table("names", textTopic("names")).Join("joined", b.Table("accounts", accounts), func(_ string, a account) account { return a })
	}
	b := streams.NewBuilder()
	join(b)
	b.Stream(streams.NewTopic("more", accounts.KeySerde(), accounts.ValueSerde()))
	d := drive(t, b)
	d.Pipe(accounts, "k", account{Millis: 7})
	d.Pipe(textTopic("names"), "k", "Ada")
	d.Commit()
	d.Restart()
	equal(t, d.Contents[string, account]("joined"), map[string]account{"k": {Millis: 7}})

	b = streams.NewBuilder()
	join(b)
	b.Stream(streams.NewTopic("more", serde.String(), serde.JSON[account]()))
	if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), "no serde for its values") {
		t.Errorf("with two serdes to choose from: %v", err)
	}
}

func TestKeylessRecordsSpreadOnlyIfAsked(t *testing.T) {
	const records, partitions = 600, 6
	sizes := func(out streams.Topic[string, string], options ...streams.StepOption) (sizes []int) {
		b := streams.NewBuilder()
		b.Stream(textTopic("in")).Repartition("wide", append(options, streams.Partitions(partitions))...).To(out)
		d := drive(t, b, testutil.TopicPartitions("out", partitions))
		for range records {
			d.PipeRecords(textTopic("in"), text{NullKey: true, Value: "same"})
		}
		d.Commit()
		for partition := range int32(partitions) {
			sizes = append(sizes, len(d.ReadPartition(out, partition)))
		}
		return sizes
	}
	out := textTopic("out")
	equal(t, sizes(out), []int{records, 0, 0, 0, 0, 0})
	for _, got := range [][]int{sizes(out, streams.SpreadKeyless()), sizes(out.WithKeylessSpread())} {
		if slices.Min(got) < records/partitions/2 {
			t.Errorf("the partitions hold %v records", got)
		}
	}
	equal(t, sizes(out, streams.SpreadKeyless()), sizes(out, streams.SpreadKeyless()))
}

func ExampleSpreadKeyless() {
	images := streams.NewTopic("images", serde.String(), serde.Bytes())
	b := streams.NewBuilder()
	// The producer sets no key, and the work that follows needs more tasks than the topic has partitions.
	b.Stream(images).
		Repartition("workers", streams.Partitions(12), streams.SpreadKeyless()).
		To(streams.NewTopic("thumbnails", images.KeySerde(), images.ValueSerde()))
	_, err := b.Build()
	fmt.Println(err)
	// Output: <nil>
}
