package streams_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type unregistered struct{ N int }

// mistake is a faulty topology, written on the line that makes it.
type mistake struct {
	site, want string
	add        func(*streams.Builder)
}

func mistakeOf(want string, add func(*streams.Builder)) mistake {
	_, _, line, _ := runtime.Caller(1)
	return mistake{site: fmt.Sprintf("builder_test.go:%d: ", line), want: want, add: add}
}

func buildMistakes() []mistake {
	type builder = *streams.Builder
	in, other := textTopic("in"), textTopic("other")
	byValue := func(_, v string) string { return v }
	wrap := func(string) unregistered { return unregistered{} }
	wrapKey := func(_, _ string) unregistered { return unregistered{} }
	config := streams.ChangelogConfig("a", "b")
	byInt := func(int, int) int { return 0 }
	latest, early := streams.StartAtLatest(), streams.StartAt(time.UnixMilli(1))
	pattern := func(p string) streams.Topic[string, string] {
		return streams.NewTopicPattern(p, serde.String(), serde.String())
	}
	return []mistake{
		mistakeOf(`topic "a b" is not a valid name`, func(b builder) { b.Stream(textTopic("a b")) }),
		mistakeOf(`topic "" is not a valid name`, func(b builder) { b.Stream(in).To(streams.Topic[string, string]{}) }),
		mistakeOf("1 to 249", func(b builder) { b.Stream(in).To(textTopic(strings.Repeat("x", 250))) }),
		mistakeOf("lacks a serde", func(b builder) { b.Stream(streams.NewTopic[string, string]("in", nil, serde.String())) }),
		mistakeOf("correct the pattern", func(b builder) { b.Stream(pattern("a)|(b")) }),
		mistakeOf("can only be read", func(b builder) { b.Stream(in).To(pattern("a.*")) }),
		mistakeOf("given no topic", func(b builder) { b.StreamAll[string, string](nil).To(other) }),
		mistakeOf("filter: a function is nil", func(b builder) { b.Stream(in).Filter(nil) }),
		mistakeOf("branch: a function is nil", func(b builder) { b.Stream(in).Branch(nil) }),
		mistakeOf("reduce r: a function is nil", func(b builder) { b.Stream(in).GroupByKey().Reduce("r", nil) }),
		mistakeOf("WithTimestamp was given nil", func(b builder) { b.Stream(in.WithTimestamp(nil)) }),
		mistakeOf("WithPartitioner was given nil", func(b builder) { b.Stream(in).To(other.WithPartitioner(nil)) }),
		mistakeOf("WithRecordPartitioner was given nil", func(b builder) { b.Stream(in).To(other.WithRecordPartitioner(nil)) }),
		mistakeOf(`store "" is not a valid name`, func(b builder) { b.Stream(in).GroupByKey().Count("") }),
		mistakeOf(`store "../x" is not a valid name`, func(b builder) { b.Table("../x", in) }),
		mistakeOf(`step "" is not a valid name`, func(b builder) { b.Stream(in).Repartition("") }),
		mistakeOf(`store name "t" is already used at`, func(b builder) { b.Table("t", in).ToStream().ToTable("t") }),
		mistakeOf(`store name "A_b" is already used at`, func(b builder) { b.Table("a.b", in).ToStream().ToTable("A_b") }),
		mistakeOf(`"r-repartition" is already used`, func(b builder) { b.Stream(in).Repartition("r").GroupBy(byValue).Count("r") }),
		mistakeOf("values, of type streams_test.unregistered", func(b builder) { b.Stream(in).MapValues(wrap).ToTable("u") }),
		mistakeOf("keys, of type streams_test.unregistered", func(b builder) { b.Stream(in).GroupBy(wrapKey).Count("k") }),
		mistakeOf("no serde for int64", func(b builder) { b.Stream(in).GroupByKey().Count("c", streams.ValueSerde(serde.String())) }),
		mistakeOf("no serde for string", func(b builder) { b.Stream(in).GroupByKey(streams.KeySerde[string](nil)) }),
		mistakeOf("InMemory has no effect", func(b builder) { b.Stream(in, streams.InMemory()) }),
		mistakeOf("Partitions has no effect", func(b builder) { b.Stream(in).GroupByKey().Count("p", streams.Partitions(2)) }),
		mistakeOf("ChangelogConfig has no effect", func(b builder) { b.Table("n", in, streams.NoChangelog(), config) }),
		mistakeOf("Partitions is 0", func(b builder) { b.Stream(in).Repartition("zero", streams.Partitions(0)) }),
		mistakeOf("StepReplicationFactor is 70000", func(b builder) { b.Table("many", in, streams.StepReplicationFactor(70000)) }),
		mistakeOf("PartitionBy needs", func(b builder) { b.Stream(in).Repartition("by", streams.PartitionBy(byInt)) }),
		mistakeOf("give one start", func(b builder) { b.Stream(textTopic("late"), latest, early) }),
		mistakeOf("other start options", func(b builder) { b.Stream(other).Merge(b.Stream(other, streams.StartAtLatest())) }),
		mistakeOf("cannot be negative", func(b builder) { b.Stream(in, streams.MaxFuture(-1)) }),
		mistakeOf("another Builder", func(b builder) { b.Stream(in).Merge(streams.NewBuilder().Stream(other)) }),
	}
}

func wantMistakeOnce(t *testing.T, err error, m mistake) {
	t.Helper()
	found := 0
	for line := range strings.Lines(fmt.Sprint(err)) {
		if strings.HasPrefix(line, m.site) && strings.Contains(line, m.want) {
			found++
		}
	}
	if found != 1 {
		t.Fatalf("%d lines start with %q and mention %q, want one:\n%v", found, m.site, m.want, err)
	}
}

func TestBuildReportsEachMistakeWithItsLine(t *testing.T) {
	for _, m := range buildMistakes() {
		b := streams.NewBuilder()
		m.add(b)
		_, err := b.Build()
		wantMistakeOnce(t, err, m)
	}
}

func TestBuildReportsAllMistakesAtOnce(t *testing.T) {
	b := streams.NewBuilder()
	for _, m := range buildMistakes() {
		m.add(b)
	}
	_, err := b.Build()
	for _, m := range buildMistakes() {
		wantMistakeOnce(t, err, m)
	}
}

func TestBuildRefusesBadPoliciesEmptinessAndASecondCall(t *testing.T) {
	b := streams.NewBuilder(streams.OnDecodeError(streams.DeadLetter("")), streams.OnProcessError(streams.Skip().AfterRetries(-1, 0)))
	_, err := b.Build()
	wantError(t, err, "builder_test.go:", `dead-letter topic ""`, "AfterRetries(-1, 0s)", "the topology is empty")

	b = streams.NewBuilder()
	s := b.Stream(textTopic("in"))
	topology := build(t, b)
	before := topology.Describe()
	s.To(textTopic("out"))
	equal(t, topology.Describe(), before)
	_, err = b.Build()
	wantError(t, err, "builder_test.go:", "already called")
}

// taggedSerde writes a tag before each string. Its function makes it incomparable.
type taggedSerde struct{ tag func() string }

func tagged(tag string) serde.Serde[string] { return taggedSerde{func() string { return tag }} }

func (s taggedSerde) Encode(_ serde.Context, dst []byte, v string) ([]byte, error) {
	return append(append(dst, s.tag()...), v...), nil
}

func (s taggedSerde) Decode(_ serde.Context, data []byte) (string, error) {
	return strings.TrimPrefix(string(data), s.tag()), nil
}

func TestBuildSettlesSerdesInOrder(t *testing.T) {
	in, numbers := streams.NewTopic("in", serde.String(), tagged("topic:")), countTopic("numbers")
	b := streams.NewBuilder()
	s := b.Stream(in)
	s.ToTable("own", streams.ValueSerde(tagged("option:")))
	s.MapValues(strings.ToUpper).ToTable("upstream")
	b.Stream(numbers).MapValues(func(int64) string { return "v" }).ToTable("registered")
	s.MapValues(func(string) bool { return true }).ToTable("built-in")
	b.Use(tagged("used:"))
	d := drive(t, b)
	d.Pipe(in, "k", "v")
	d.Pipe(numbers, "k", 1)
	for store, want := range map[string]string{
		"own": "k=option:v", "upstream": "k=topic:V", "registered": "k=used:v", "built-in": "k=\x01",
	} {
		wantRead(t, d, textTopic("test-"+store+"-changelog"), want)
	}
}

func TestOnlyMovedKeysAreRepartitioned(t *testing.T) {
	in := streams.NewTopic("in", tagged("key:"), serde.String())
	same := func(k, _ string) string { return k }
	for name, c := range map[string]struct {
		stream func(*streams.Builder) textStream
		topics int
	}{
		"untouched":  {func(b *streams.Builder) textStream { return b.Stream(in).MapValues(strings.ToUpper) }, 0},
		"rekeyed":    {func(b *streams.Builder) textStream { return b.Stream(in).SelectKey(same) }, 1},
		"explicitly": {func(b *streams.Builder) textStream { return b.Stream(in).SelectKey(same).Repartition("r") }, 1},
		"merged with other key bytes": {func(b *streams.Builder) textStream {
			return b.Stream(in).Merge(b.Stream(textTopic("other")))
		}, 1},
		"placed by record": {func(b *streams.Builder) textStream {
			return b.Stream(in.WithRecordPartitioner(func(text, int) int { return 0 }))
		}, 1},
	} {
		b := streams.NewBuilder()
		c.stream(b).GroupByKey().Count("counts")
		if described := build(t, b).Describe(); strings.Count(described, ": sink") != c.topics {
			t.Errorf("%s: want %d repartition topics in\n%s", name, c.topics, described)
		}
	}
}

// fatalRecorder catches the failure that a driver reports.
type fatalRecorder struct{ *testing.T }

func (fatalRecorder) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

func startError(t *testing.T, b *streams.Builder, options ...testutil.DriverOption) (err error) {
	defer func() { err, _ = recover().(error) }()
	testutil.NewDriver(fatalRecorder{t}, build(t, b), options...)
	return nil
}

func TestTopicsThatDoNotFitAreRefusedAtStart(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(textTopic("a")).Merge(b.Stream(textTopic("b"))).GroupByKey().Count("counts")
	wantError(t, startError(t, b, testutil.TopicPartitions("b", 2)), "builder_test.go:", `"a" has 1 partitions`, `"b" has 2`)

	b = streams.NewBuilder()
	b.Table("rows", textTopic("in")).ToStream().To(textTopic("test-rows-changelog"))
	wantError(t, startError(t, b), `"test-rows-changelog" is internal`)

	b = streams.NewBuilder()
	b.Table(strings.Repeat("x", 240), textTopic("in"))
	wantError(t, startError(t, b), "internal topic", "1 to 249")

	b = streams.NewBuilder()
	b.Stream(streams.NewTopicPattern("log", serde.String(), serde.String()))
	wantError(t, startError(t, b, testutil.TopicPartitions("blog-c", 1)), "no topic matches")
}

func TestDescriptionsKeepHostileNamesAsText(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopicPattern("\"/]\nclick n0 <b>`x`#1;%%", serde.String(), serde.String())).
		Branch(func(_, _ string) bool { return true })[1].
		ToTable("end").ToStream().
		ToEach(func(text) streams.Topic[string, string] { return textTopic("out") })
	topology := build(t, b)
	equal(t, strings.Split(topology.Describe(), "\n")[1:], []string{
		`  0: source; topic matching "^(?:\"/]\nclick n0 <b>` + "`x`" + `#1;%%)$"`,
		"  1: branch <- 0",
		"  2: table end <- 1.1; store end (key-value)",
		"  3: to-stream <- 2",
		"  4: sink <- 3; topic (chosen per record)",
		"",
	})
	equal(t, strings.Split(topology.DescribeMermaid(), "\n")[2:], []string{
		`    n0("source")`, `    n1("branch")`, `    n2("table end")`, `    n3("to-stream")`, `    n4("sink")`, `    s0[("end")]`, "  end",
		`  t0[/"matching #34;#94;(#63;#58;#92;#34;#47;#93;#92;nclick n0 #60;b#62;#96;x#96;#35;1#59;#37;#37;)#36;#34;"/]`,
		`  t1[/"(chosen per record)"/]`,
		"  t0 --> n0", "  n0 --> n1", "  n1 --> n2", "  n2 -.- s0", "  n2 --> n3", "  n3 --> n4", "  n4 --> t1", "",
	})
}

func TestATopologyWhoseBuilderGotAStepAfterBuildIsRefused(t *testing.T) {
	b := streams.NewBuilder()
	in := b.Stream(streams.NewTopic("in", serde.String(), serde.String()))
	in.To(streams.NewTopic("out", serde.String(), serde.String()))
	topology, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	in.To(streams.NewTopic("audit", serde.String(), serde.String()))
	_, err = streams.New("app", topology, streams.Brokers("localhost:9092"))
	if text := fmt.Sprint(err); !strings.Contains(text, "builder_test.go:") || !strings.Contains(text, "added after Build") {
		t.Errorf("New returned %v, want the late step and its line", err)
	}
}
