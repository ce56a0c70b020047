package process

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

const tallyPartitions, tallyKeys = 6, 30

func TestEveryProcessAnswersEveryKeyThroughARebalanceAndKills(t *testing.T) {
	g := newTallyGroup(t)
	a, b := g.start("a"), g.start("b")
	g.settle(a, b)
	g.watch(a)
	g.watch(b)

	c := g.start("c")
	g.watch(c)
	g.settle(a, b, c)

	// The first victim stays away until the others have its tasks.
	first := a
	g.killInATransaction(a, b, c)
	g.settle(b, c)
	a = g.launch(a.job)
	g.watch(a)
	g.settle(a, b, c)

	// The second is back at once, with its directory and at another address.
	second := b
	g.killInATransaction(b, a, c)
	b = g.launch(b.job)
	g.watch(b)
	g.settle(a, b, c)

	g.stop()
	for _, s := range []*served{a, b, c} {
		s.stop()
	}
	committed := kafkatest.ReadAll(t, g.job.Brokers, g.job.Out)
	g.wantOnly(committed)
	aborted, transactions := abortedRecords(t, g.job, committed), map[[2]int64]bool{}
	for _, r := range aborted {
		transactions[[2]int64{r.ProducerID, int64(r.ProducerEpoch)}] = true
	}
	for _, victim := range []*served{first, second} {
		if !slices.ContainsFunc(aborted, func(r *kgo.Record) bool { return victim.wrote(string(r.Value)) }) {
			t.Errorf("the kill of %s aborted no write", victim.job.Instance)
		}
	}
	if g.refusals == 0 {
		t.Error("no query met a moved or dead owner")
	}
	t.Logf("%d records; %d answers with %d different rows; %d retryable errors; %d aborted transactions with %d rows",
		g.rounds*tallyKeys, g.answers, len(g.given), g.refusals, len(transactions), len(aborted))
}

// tallyGroup is an application's processes, their input and their witness.
type tallyGroup struct {
	witness
	job        job
	ctx        context.Context
	background sync.WaitGroup
	stop       func()

	// feeding is held for each round of input, and to pause it.
	feeding sync.Mutex
	// rounds is the number of records that each key has had.
	rounds int
}

func newTallyGroup(t *testing.T) *tallyGroup {
	g := &tallyGroup{
		witness: witness{t: t, answered: map[string]int{}, output: map[string][2]int{}, given: map[row]string{}},
		job:     newJob(t, kafkatest.Brokers(t), "tally", tallyPartitions),
	}
	g.job.Serve = true
	g.job.Standbys = 1
	g.job.Budget = 32 << 20
	for i := range tallyKeys {
		g.keys = append(g.keys, key(i))
	}
	slices.Sort(g.keys)
	producer := kafkatest.Client(t, g.job.Brokers, kgo.ProducerLinger(0))
	reader := kafkatest.Client(t, g.job.Brokers, kgo.ConsumeTopics(g.job.Out), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithCancel(t.Context())
	g.stop = func() { cancel(); g.background.Wait() }
	g.ctx = ctx
	t.Cleanup(g.stop)
	g.feed(producer)
	g.background.Go(func() { g.follow(ctx, reader) })
	g.background.Go(func() {
		for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
			g.feed(producer)
		}
	})
	return g
}

func (g *tallyGroup) feed(producer *kgo.Client) {
	g.feeding.Lock()
	defer g.feeding.Unlock()
	var records []*kgo.Record
	for _, key := range g.keys {
		records = append(records, kafkatest.Record(g.job.In, key, ""))
	}
	if err := producer.ProduceSync(g.ctx, records...).FirstErr(); err == nil {
		g.rounds++
	} else if g.ctx.Err() == nil {
		g.t.Errorf("send the input: %v", err)
	}
}

func (g *tallyGroup) start(name string) *served {
	j := g.job
	j.Instance = name
	return g.launch(j)
}

func (g *tallyGroup) launch(j job) *served {
	p := start(g.t, j)
	p.until("an address", func(r *report) bool { return r.Address != "" })
	return &served{process: p}
}

func (g *tallyGroup) watch(s *served) { g.background.Go(func() { g.keepAsking(g.ctx, s) }) }

// until ends the test at its first wrong answer, rather than wait for what may never come.
func (g *tallyGroup) until(what string, holds func() bool) {
	g.t.Helper()
	kafkatest.Eventually(g.t, what, func() bool { return g.t.Failed() || holds() })
	if g.t.Failed() {
		g.t.FailNow()
	}
}

// settle waits for even shares, pauses the input, and wants each key's last
// committed row, with the whole input's count, from each process.
func (g *tallyGroup) settle(all ...*served) {
	g.t.Helper()
	g.until(fmt.Sprint("even shares among ", len(all)), func() bool {
		return !slices.ContainsFunc(all, func(s *served) bool {
			r := s.latest.Load()
			return r.Status.State != streams.Running || len(r.running()) != tallyPartitions/len(all)
		})
	})
	g.feeding.Lock()
	defer g.feeding.Unlock()
	last := map[string]row{}
	kafkatest.ReadUntil(g.t, g.job.Brokers, g.job.Out, func(records []*kgo.Record) bool {
		for _, r := range records {
			last[string(r.Key)] = rowOf(r)
		}
		return !slices.ContainsFunc(g.keys, func(key string) bool { return countOf(last[key].Value) < g.rounds })
	})
	for _, s := range all {
		for i, key := range g.keys {
			var got []row
			g.until(fmt.Sprintf("instance %s to give %v", s.job.Instance, last[key]), func() bool {
				got = g.ask(g.ctx, s, "key="+key, g.keys[i:i+1], false)
				return got != nil && countOf(got[0].Value) >= g.rounds
			})
			apptest.Equal(g.t, []any{got[0], countOf(got[0].Value)}, []any{last[key], g.rounds})
		}
	}
	// Standbys read the changelog, whose commit markers can come after the output's.
	kafkatest.ReadAll(g.t, g.job.Brokers, g.job.ID+"-"+tallyStore+"-changelog")
	g.noteSettled(g.rounds)
}

// killInATransaction sends SIGKILL once everyone has been asked for every key
// while the victim's writes are in Kafka, and not committed.
func (g *tallyGroup) killInATransaction(victim *served, others ...*served) {
	g.t.Helper()
	apptest.Must(g.t, victim.command.Process.Signal(holdSignal))
	g.until("an open transaction", func() bool { return victim.latest.Load().Holding })
	passes := map[*served]int64{}
	for _, s := range append(others, victim) {
		passes[s] = s.passes.Load()
	}
	for s, before := range passes {
		g.until("a whole pass of queries", func() bool { return s.passes.Load() >= before+2 })
	}
	victim.killed.Store(true)
	victim.kill()
}

// abortedRecords returns the output's records that are not among the committed.
func abortedRecords(t *testing.T, j job, committed []*kgo.Record) (aborted []*kgo.Record) {
	isCommitted, unread := map[[2]int64]bool{}, len(committed)
	for _, r := range committed {
		isCommitted[[2]int64{int64(r.Partition), r.Offset}] = true
	}
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Timeout)
	defer cancel()
	for reader := kafkatest.Client(t, j.Brokers, kgo.ConsumeTopics(j.Out)); unread > 0; apptest.Must(t, ctx.Err()) {
		for r := range reader.PollFetches(ctx).RecordsAll() {
			if isCommitted[[2]int64{int64(r.Partition), r.Offset}] {
				unread--
			} else {
				aborted = append(aborted, r)
			}
		}
	}
	return aborted
}
