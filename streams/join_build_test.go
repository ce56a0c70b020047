package streams_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var joinQuotedKeys = streams.NewTopic("right", serde.JSON[string](), serde.String())

func joinByLength(key string, partitions int) int { return len(key) % partitions }

func TestJoinMistakesFailBuild(t *testing.T) {
	type builder = *streams.Builder
	within := func(window streams.JoinWindow, options ...streams.StepOption) func(builder) {
		return func(b builder) { b.Stream(joinLeft).Join("j", b.Stream(joinRight), window, joinBoth, options...) }
	}
	lookup := func(right streams.Topic[string, string], table []streams.StepOption, options ...streams.StepOption) func(builder) {
		return func(b builder) {
			b.Stream(joinLeft).JoinTable("j", b.Table("rows", right, table...), joinBoth, options...)
		}
	}
	fixed := func(partition int) func(string, int) int { return func(string, int) int { return partition } }
	for want, define := range map[string]func(builder){
		"zero value":                within(streams.JoinWindow{}),
		"reach back is -1s":         within(streams.JoinBetween(-time.Second, time.Second)),
		"reach ahead is -1s":        within(streams.JoinBetween(time.Second, -time.Second)),
		"grace period is -1s":       within(joinTenMillis.WithGrace(-time.Second)),
		"whole milliseconds":        within(streams.JoinWithin(1500 * time.Microsecond)),
		"IdleTimeout has no effect": within(joinTenMillis, streams.IdleTimeout(time.Second)),
		"values of either side":     within(joinTenMillis, streams.ValueSerde(serde.Int64())),
		"give the table the option": lookup(joinRight, nil, streams.JoinGrace(time.Second)),
		"lengthen the history": lookup(joinRight, []streams.StepOption{streams.Versioned(time.Second)},
			streams.JoinGrace(time.Minute)),
		"cannot be negative":              lookup(joinRight, []streams.StepOption{streams.Versioned(-time.Second)}),
		"different key serdes":            lookup(joinQuotedKeys, nil),
		"sides have different partitione": lookup(joinRight.WithPartitioner(joinByLength), nil),
		"different partitioners": func(b builder) {
			b.Table("l", joinLeft.WithPartitioner(fixed(0))).Join("j", b.Table("r", joinRight.WithPartitioner(fixed(1))), joinBoth)
		},
		"equal keys could miss": func(b builder) { b.Stream(joinLeft).Join("j", b.Stream(joinQuotedKeys), joinTenMillis, joinBoth) },
		"another Builder": func(b builder) {
			b.Table("l", joinLeft).JoinForeign("j", streams.NewBuilder().Table("r", joinRight), tableReference, joinBoth)
		},
		"or from none": func(b builder) {
			b.Stream(joinLeft).JoinGlobal(streams.GlobalTable[string, string]{}, tableReference, joinBoth)
		},
		"a function is nil":         func(b builder) { b.Table("l", joinLeft).JoinForeign("j", b.Table("r", joinRight), nil, joinBoth) },
		"not a join of this stream": func(b builder) { b.Stream(joinLeft).Late(b.Stream(joinRight)) },
		"no serde for its values": func(b builder) {
			b.Table("l", joinLeft).Join("j", b.Table("r", joinRight), func(l, r string) []string { return []string{l, r} })
		},
	} {
		t.Run(want, func(t *testing.T) {
			b := streams.NewBuilder()
			define(b)
			_, err := b.Build()
			wantError(t, err, want, "join_build_test.go")
		})
	}
}

// joinFatal records the failure of a driver that must not start.
type joinFatal struct {
	testing.TB
	err error
}

func (f *joinFatal) Fatalf(format string, args ...any) {
	f.err = fmt.Errorf(format, args...)
	panic(f)
}

func TestJoinRefusesTopicsOfDifferentSizes(t *testing.T) {
	for name, define := range map[string]func(*streams.Builder){
		"streams": func(b *streams.Builder) { b.Stream(joinLeft).Join("j", b.Stream(joinRight), joinTenMillis, joinBoth) },
		"lookup":  func(b *streams.Builder) { b.Stream(joinLeft).JoinTable("j", b.Table("r", joinRight), joinBoth) },
		"tables":  func(b *streams.Builder) { b.Table("l", joinLeft).Join("j", b.Table("r", joinRight), joinBoth) },
	} {
		t.Run(name, func(t *testing.T) {
			b, fatal := streams.NewBuilder(), &joinFatal{TB: t}
			define(b)
			defer func() {
				_ = recover()
				wantError(t, fatal.err, `"left"`, `"right"`, "has 3", "same count")
			}()
			testutil.NewDriver(fatal, build(t, b), testutil.TopicPartitions("left", 3), testutil.TopicPartitions("right", 4))
		})
	}
}

func TestJoinPlacesKeysAsTheOtherSideDoes(t *testing.T) {
	same := func(key, _ string) string { return key }
	joins := map[string]func(*streams.Builder, streams.Topic[string, string]) streams.Stream[string, string]{
		"table": func(b *streams.Builder, right streams.Topic[string, string]) streams.Stream[string, string] {
			return b.Stream(joinLeft).SelectKey(same).JoinTable("j", b.Table("r", right), joinBoth)
		},
		"left stream": func(b *streams.Builder, right streams.Topic[string, string]) streams.Stream[string, string] {
			return b.Stream(joinLeft).SelectKey(same).Join("j", b.Stream(right), joinTenMillis, joinBoth)
		},
		"right stream": func(b *streams.Builder, right streams.Topic[string, string]) streams.Stream[string, string] {
			return b.Stream(right).Join("j", b.Stream(joinLeft).SelectKey(same), joinTenMillis, joinBoth)
		},
		"foreign key": func(b *streams.Builder, right streams.Topic[string, string]) streams.Stream[string, string] {
			itself := func(key, _ string) (string, bool) { return key, true }
			return b.Table("l", joinLeft.WithPartitioner(joinByLength)).JoinForeign("j", b.Table("r", right), itself, joinBoth).ToStream()
		},
	}
	for name, join := range joins {
		for how, right := range map[string]streams.Topic[string, string]{
			"serde": joinQuotedKeys, "partitioner": joinRight.WithPartitioner(joinByLength),
		} {
			t.Run(name+" "+how, func(t *testing.T) {
				b := streams.NewBuilder(streams.StepDefaults(streams.InMemory()))
				join(b, right).To(joinOut)
				d := drive(t, b, testutil.TopicPartitions("left", 3), testutil.TopicPartitions("right", 7))
				var want []string
				for i := range 20 {
					key := strings.Repeat("k", i+1)
					d.Pipe(right, key, "v")
					d.Pipe(joinLeft, key, "v")
					want = append(want, key+"=v+v")
				}
				equal(t, slices.Sorted(slices.Values(pairs(d.Read(joinOut)))), want)
			})
		}
	}
}

func TestJoinAcceptsOnePartitionerGivenToBothTopics(t *testing.T) {
	left, right := joinLeft.WithPartitioner(joinByLength), joinQuotedKeys.WithPartitioner(joinByLength)
	b := streams.NewBuilder()
	b.Table("l", left).Join("j", b.Table("r", right), joinBoth).ToStream().To(joinOut)
	d := drive(t, b, testutil.Partitions(3))
	d.Pipe(left, "key", "A")
	d.Pipe(right, "key", "X")
	wantRead(t, d, joinOut, "key=A+X")
}
