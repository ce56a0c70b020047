package rank_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type (
	record = streams.Record[string, int64]
	ranked = streams.Pair[string, int64]
)

var (
	input = streams.NewTopic("in", serde.String(), serde.Int64())
	lists = streams.NewTopic("lists", serde.String(), serde.JSON[[]ranked]())
)

func build(t testing.TB, b *streams.Builder) *streams.Topology {
	t.Helper()
	topology, err := b.Build()
	must(t, err)
	return topology
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func ms(offset int) time.Time { return time.UnixMilli(1_000_000 + int64(offset)) }

func itself(value int64) int64 { return value }

// tens makes ties between different values.
func tens(value int64) int64 { return value / 10 }

func oneGroup(string, int64) string { return "all" }

func byParity(_ string, value int64) string { return fmt.Sprint(value & 1) }

func plus(a, b int64) int64 { return a + b }

// sortRows is the batch computation: each group's best n rows by [tens].
func sortRows(rows map[string]int64, n int, group func(string, int64) string) map[string][]ranked {
	groups := map[string][]ranked{}
	for key, value := range rows {
		groups[group(key, value)] = append(groups[group(key, value)], ranked{Key: key, Value: value})
	}
	for name, list := range groups {
		slices.SortFunc(list, func(a, b ranked) int {
			return cmp.Or(cmp.Compare(tens(b.Value), tens(a.Value)), cmp.Compare(a.Key, b.Key))
		})
		groups[name] = list[:min(n, len(list))]
	}
	return groups
}

// randomChange sets or deletes one of so many rows, in the model too.
func randomChange(random *rand.Rand, keys int, rows map[string]int64) record {
	r := record{Key: fmt.Sprint("k", random.IntN(keys)), Value: random.Int64N(120) - 60, NullValue: random.IntN(4) == 0}
	rows[r.Key] = r.Value
	if r.NullValue {
		delete(rows, r.Key)
	}
	return r
}

// randomDriver varies all that must make no difference.
func randomDriver(t *testing.T, b *streams.Builder, random *rand.Rand) *testutil.Driver {
	t.Helper()
	return testutil.NewDriver(t, build(t, b), testutil.Partitions(1+random.IntN(3)), testutil.ShuffleTasks(random.Uint64()),
		testutil.CommitEvery(1+random.IntN(20)), testutil.CacheBytes(random.IntN(2)<<20))
}

// settle lets every partition become idle, so that watermarks pass the quiet ones.
func settle(d *testutil.Driver) {
	for range 3 {
		d.Advance(time.Second)
	}
}

// logged returns what a store's changelog has gained since the last call.
func logged(d *testutil.Driver, store string) []streams.Record[string, string] {
	return d.Read(streams.NewTopic("test-"+store+"-changelog", serde.String(), serde.String()))
}
