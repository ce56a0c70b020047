package query_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
)

// witness asks instances for every key without a pause, and checks each answer.
type witness struct {
	t    *testing.T
	keys []string
	// sent is at or above every key's count, and seen holds the highest answers.
	sent atomic.Int64
	seen []atomic.Int64
	// filled is a time by which every standby could read a row of each key.
	filled time.Time
	// aborted is a key whose row must never be signed by victim.
	aborted, victim          atomic.Value
	answers, scans, refusals atomic.Int64
}

func (w *witness) watch(n *node) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		pace := time.NewTicker(time.Millisecond) // Leaves the instances some of a small machine.
		defer pace.Stop()
		for i := 0; ctx.Err() == nil && !w.t.Failed(); i = (i + 1) % len(w.keys) {
			w.get(ctx, n, i)
			if i%10 == 0 {
				w.scan(ctx, n)
				w.lookForAborted(ctx, n)
			}
			<-pace.C
		}
	})
	stop = func() { cancel(); watching.Wait() }
	w.t.Cleanup(stop)
	return stop
}

func (w *witness) answered(ctx context.Context, n *node, err error) bool {
	if query.IsRetryable(err) {
		w.refusals.Add(1)
	} else if err != nil && ctx.Err() == nil {
		w.t.Errorf("instance %s failed with an error that is not retryable: %v", n.name, err)
	}
	return err == nil
}

// check holds an answer between all earlier answers, of any instance, and the input.
func (w *witness) check(n *node, i int, got, least int64) {
	if most := w.sent.Load(); got < least || got > most {
		w.t.Errorf("instance %s gives %s=%d; want %d to %d", n.name, w.keys[i], got, least, most)
	}
	for old := least; old < got && !w.seen[i].CompareAndSwap(old, got); old = w.seen[i].Load() {
	}
}

func (w *witness) get(ctx context.Context, n *node, i int) {
	least := w.seen[i].Load()
	if got, found, err := n.counts().Get(ctx, w.keys[i]); w.answered(ctx, n, err) {
		w.answers.Add(1)
		if !found {
			w.t.Errorf("instance %s does not find %s", n.name, w.keys[i])
		}
		w.check(n, i, got, least)
	}
	if _, found, err := n.counts().Get(ctx, w.keys[i], query.MaxStaleness(time.Since(w.filled))); w.answered(ctx, n, err) && !found {
		w.t.Errorf("instance %s does not find %s in a standby", n.name, w.keys[i])
	}
}

func (w *witness) scan(ctx context.Context, n *node) {
	least := make([]int64, len(w.keys))
	for i := range least {
		least[i] = w.seen[i].Load()
	}
	entries, err := allPages(25, func(options ...query.Option) (query.Page[string, int64], error) {
		return n.counts().Prefix(ctx, "k", state.Ascending, options...)
	})
	if !w.answered(ctx, n, err) {
		return
	}
	w.scans.Add(1)
	if !slices.EqualFunc(entries, w.keys, func(e state.Entry[string, int64], key string) bool { return e.Key == key }) {
		w.t.Errorf("instance %s lists %v; want each key once, in order", n.name, entries)
		return
	}
	for i, e := range entries {
		w.check(n, i, e.Value, least[i])
	}
}

func (w *witness) lookForAborted(ctx context.Context, n *node) {
	key, ok := w.aborted.Load().(string)
	if !ok {
		return
	}
	signatures := must(query.From(n.App).KeyValue[string, string]("signatures"))
	for _, staleness := range []time.Duration{0, time.Minute} {
		got, _, err := signatures.Get(ctx, key, query.MaxStaleness(staleness))
		w.answered(ctx, n, err)
		page, err := signatures.Range(ctx, key, key, state.Ascending, query.MaxStaleness(staleness))
		w.answered(ctx, n, err)
		if got == w.victim.Load() || len(page.Entries) > 0 && page.Entries[0].Value == w.victim.Load() {
			w.t.Errorf("instance %s shows a write that never committed: %q, %v", n.name, got, page.Entries)
		}
	}
}

func TestEveryInstanceAnswersEveryKeyThroughARebalanceAndAKill(t *testing.T) {
	const partitions = 6
	s := apptest.NewSite(t, partitions)
	w := &witness{t: t, keys: keyNames(60), seen: make([]atomic.Int64, 60)}
	producer := kafkatest.Client(t, s.Brokers)
	send := func() {
		w.sent.Add(1)
		var records []*kgo.Record
		for _, key := range w.keys {
			records = append(records, kafkatest.Record(s.In, key, key))
		}
		apptest.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	sendUntil := func(what string, holds func() bool) {
		kafkatest.Eventually(t, what, func() bool { send(); return holds() || t.Failed() })
	}
	agree := func(nodes ...*node) {
		t.Helper()
		for _, n := range nodes {
			for _, key := range w.keys {
				awaitCount(t, n, key, w.sent.Load())
			}
			if retried(t, "an absent key", func() (bool, error) {
				_, found, err := n.counts().Get(t.Context(), "ghost")
				return found, err
			}) {
				t.Fatalf("instance %s counts a record of an aborted transaction", n.name)
			}
		}
	}
	ghosts := kafkatest.Client(t, s.Brokers, kgo.TransactionalID(kafkatest.Name("ghosts")))
	apptest.Must(t, ghosts.BeginTransaction(), ghosts.ProduceSync(t.Context(), kafkatest.Record(s.In, "ghost", "")).
		FirstErr(), ghosts.EndTransaction(t.Context(), kgo.TryAbort))

	a, b := signing(s, "a", streams.Standbys(1)), signing(s, "b", streams.Standbys(1))
	send()
	awaitShares(t, 3, a, b)
	agree(a, b)
	kafkatest.ReadCount(t, s.Brokers, s.ID+"-counts-changelog", len(w.keys))
	w.filled = time.Now()
	stopA, stopB := w.watch(a), w.watch(b)

	c := signing(s, "c", streams.Standbys(1))
	stopC := w.watch(c)
	sendUntil("the third instance to take its share", func() bool { return len(c.partitions(streams.Active)) == 2 })
	awaitShares(t, 2, a, b, c)
	agree(a, b, c)

	// The victim writes a row to the changelog, in a transaction that never ends.
	doomed := keyIn(a.partitions(streams.Active)[0], partitions)
	w.victim.Store(a.name)
	w.aborted.Store(doomed)
	a.tap.On(kafkatest.Cut, kmsg.EndTxn)
	s.Send(doomed)
	awaitUncommitted(t, s.Brokers, s.ID+"-signatures-changelog", doomed, a.name)
	for _, n := range []*node{a, b, c} {
		w.lookForAborted(t.Context(), n)
	}
	stopA()
	refusals := w.refusals.Load()
	a.kill()
	sendUntil("the others to take over", func() bool {
		return len(b.partitions(streams.Active))+len(c.partitions(streams.Active)) == partitions
	})
	agree(b, c)
	awaitCount(t, b, doomed, 1)
	w.lookForAborted(t.Context(), b)
	stopB()
	stopC()
	t.Logf("%d rounds of input; %d gets and %d scans checked; %d retryable errors", w.sent.Load(),
		w.answers.Load(), w.scans.Load(), w.refusals.Load())
	if w.answers.Load() == 0 || w.scans.Load() == 0 || w.refusals.Load() == refusals {
		t.Error("the witness saw no answer, or no refusal while the owner was dead")
	}
}

// awaitUncommitted waits until a topic holds a record, committed or not.
func awaitUncommitted(t *testing.T, brokers []string, topic, key, value string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Timeout)
	defer cancel()
	for client := kafkatest.Client(t, brokers, kgo.ConsumeTopics(topic)); ; {
		fetches := client.PollFetches(ctx)
		apptest.Must(t, ctx.Err())
		if slices.ContainsFunc(fetches.Records(), func(r *kgo.Record) bool { return string(r.Key) == key && string(r.Value) == value }) {
			return
		}
	}
}
