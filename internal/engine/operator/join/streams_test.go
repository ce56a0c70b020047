package join_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// In milliseconds. The segment is the least that a join uses.
const modelBefore, modelAfter, modelGrace, modelSegment = 300, 500, 30_000, 60_000

// modelJoin is a left join as a list of every record. A value starts with its side's letter, and is unique.
type modelJoin struct {
	byKey   map[string][]text
	pairs   []string
	matched map[string]bool
}

func isLeft(r text) bool { return r.Value[0] == 'l' }

func (m *modelJoin) add(r text) {
	var partners []text
	for _, other := range m.byKey[r.Key] {
		ahead := other.Time.Sub(r.Time).Milliseconds()
		if !isLeft(r) {
			ahead = -ahead
		}
		if isLeft(other) != isLeft(r) && ahead >= -modelBefore && ahead <= modelAfter {
			partners = append(partners, other)
		}
	}
	slices.SortStableFunc(partners, func(a, b text) int { return a.Time.Compare(b.Time) })
	for _, other := range partners {
		left, right := min(r.Value, other.Value), max(r.Value, other.Value)
		m.pairs = append(m.pairs, left+"+"+right)
		m.matched[left] = true
	}
	m.byKey[r.Key] = append(m.byKey[r.Key], r)
}

// values returns the sorted values of the records that pass.
func (m *modelJoin) values(keep func(text) bool) (values []string) {
	for _, records := range m.byKey {
		for _, r := range records {
			if keep(r) {
				values = append(values, r.Value)
			}
		}
	}
	slices.Sort(values)
	return values
}

// modelTopology joins the two sides of one topic, which fixes their order.
func modelTopology(outer bool) *streams.Builder {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
	all := b.Stream(orders)
	left := all.Filter(func(_, value string) bool { return strings.HasPrefix(value, "l") })
	right := all.Filter(func(_, value string) bool { return strings.HasPrefix(value, "r") })
	window := streams.JoinBetween(modelBefore*time.Millisecond, modelAfter*time.Millisecond).WithGrace(modelGrace * time.Millisecond)
	if outer {
		left.TryLeftJoin("j", right, window, pair).To(joined)
	} else {
		left.Join("j", right, window, func(l, r string) string { return l + "+" + r }).To(joined)
	}
	failLast(all)
	return b
}

// failLast adds a branch that fails some records after the others have taken them: "bad" ones for good, and "busy" ones once.
func failLast(all streams.Stream[string, string]) {
	tried := map[string]bool{}
	all.TryMapValues(func(_ context.Context, _, value string) (string, error) {
		again := tried[value]
		tried[value] = true
		switch {
		case strings.HasSuffix(value, "bad"):
			return "", errors.New("refused")
		case strings.HasSuffix(value, "busy") && !again:
			return "", serde.Retryable(errors.New("busy"))
		}
		return value, nil
	}).To(textTopic("passed"))
}

// modelRecord makes a record that is never late. Some keys are hot, and some records are far out of order.
func modelRecord(random *rand.Rand, number, now int) text {
	key := fmt.Sprint(now/400*20 + random.IntN(20))
	if random.IntN(3) == 0 {
		key = "hot"
	}
	if random.IntN(20) == 0 {
		now -= random.IntN(modelGrace)
	}
	value := fmt.Sprintf("%c%d", "lr"[random.IntN(2)], number)
	switch fate := random.IntN(1000); {
	case fate < 20:
		value += "bad"
	case fate < 22:
		value += "busy"
	}
	return at(now, key, value)
}

// loggedValues returns the sorted values that compaction would leave in a store's changelog.
func loggedValues(d *testutil.Driver, store string) (values []string) {
	rows := map[string]string{}
	for _, r := range d.Read(textTopic("test-" + store + "-changelog")) {
		rows[r.Key] = r.Value
		if r.NullValue {
			delete(rows, r.Key)
		}
	}
	for _, value := range rows {
		values = append(values, value)
	}
	slices.Sort(values)
	return values
}

func TestAJoinOfStreamsMatchesAModelOnAnyBudget(t *testing.T) {
	for seed, budget := range []int{0, 12 << 10, 50 << 10, 1 << 20, 1 << 20, 30 << 10} {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { checkAgainstModel(t, uint64(seed), budget) })
	}
}

func checkAgainstModel(t *testing.T, seed uint64, budget int) {
	const records = 7000
	random, outer := rand.New(rand.NewPCG(seed, 1)), seed >= 4
	d := start(t, modelTopology(outer), testutil.Partitions(1), testutil.CacheBytes(budget), testutil.CommitEvery(20+random.IntN(400)))
	model := &modelJoin{byKey: map[string][]text{}, matched: map[string]bool{}}
	send := func(r text) {
		d.Queue(orders, r)
		if !strings.HasSuffix(r.Value, "bad") {
			model.add(r)
		}
	}
	now := modelGrace + 1
	for number := range records {
		now += random.IntN(45)
		send(modelRecord(random, number, now))
		switch event := random.IntN(records); {
		case event == 0:
			now += int((30 * 24 * time.Hour).Milliseconds())
		case event < 3:
			d.Restart()
		case event < 50:
			d.Advance(time.Second)
		}
	}
	now += modelGrace + modelAfter + 1
	send(at(now, "last left", "l"))
	send(at(now, "last right", "r"))
	for range 60 { // Failed records are tried again, and each tick sweeps a batch.
		d.Advance(time.Minute)
	}
	d.Commit()

	var pairs, alone []string
	for _, r := range d.Read(joined) {
		if left, unmatched := strings.CutSuffix(r.Value, "+none"); unmatched {
			alone = append(alone, left)
		} else {
			pairs = append(pairs, r.Value)
		}
	}
	slices.Sort(alone)
	wantSame(t, "pairs", pairs, model.pairs)
	wantSame(t, "unmatched records", alone, model.values(func(r text) bool {
		return outer && isLeft(r) && !model.matched[r.Value] && r.Value != "l"
	}))
	horizon := int64(now - (modelBefore + modelAfter + modelGrace - 1))
	logged := loggedValues(d, "j-this-join-store")
	wantSame(t, "rows in the changelog", logged, model.values(func(r text) bool {
		return isLeft(r) && r.Time.UnixMilli() >= horizon/modelSegment*modelSegment
	}))
}

func wantSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if same < max(len(got), len(want)) {
		t.Errorf("got %d %s and want %d; after %d come %q, not %q",
			len(got), what, len(want), same, got[same:min(same+3, len(got))], want[same:min(same+3, len(want))])
	}
}
