package process

import (
	"context"
	"encoding/json/v2"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

var (
	toolKills    = flag.Int("tool-kills", 5, "how often to kill each of create, restore and reset")
	toolSeed     = flag.Uint64("tool-seed", 1, "the seed of the points at which they are killed")
	savepointMiB = flag.Int("savepoint-mib", 1024, "the size of the state in BenchmarkSavepoint")
)

// choreEnv holds a chore, which makes a child look after its job's application.
const choreEnv = "MILLRACE_TRIAL_CHORE"

type chore struct {
	Verb, Savepoint string
	// The process gets SIGKILL so many microseconds after its step number KillAt. A
	// step is a request to Kafka or a report of progress.
	KillAt, KillMicros int64

	steps atomic.Int64
}

func init() {
	text := os.Getenv(choreEnv)
	if text == "" {
		return
	}
	var j job
	c := new(chore)
	err := json.Unmarshal([]byte(os.Getenv(childEnv)), &j)
	if err == nil {
		err = json.Unmarshal([]byte(text), c)
	}
	if err == nil {
		go reportLiveHeap()
		err = c.do(j)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func reportLiveHeap() {
	var peak uint64
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(20 * time.Millisecond) {
		metrics.Read(live)
		peak = max(peak, live[0].Value.Uint64())
		fmt.Printf(`{"PeakLive": %d}`+"\n", peak)
	}
}

func (c *chore) step() {
	if c.steps.Add(1) == c.KillAt {
		time.AfterFunc(time.Duration(c.KillMicros)*time.Microsecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
	}
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (c *chore) OnBrokerWrite(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	c.step()
}

func (j job) app(options ...streams.Option) (*streams.App, error) {
	topology, err := j.topology()
	if err != nil {
		return nil, err
	}
	if j.Budget != 0 {
		options = append(options, streams.MemoryBudget(j.Budget))
	}
	return streams.New(j.ID, topology, append(options, streams.Brokers(j.Brokers...))...)
}

func (c *chore) do(j job) error {
	app, err := j.app(streams.ClientOptions(kgo.WithHooks(c)))
	if err != nil {
		return err
	}
	ctx, progress := context.Background(), func(admin.SavepointProgress) { c.step() }
	var plan interface{ Apply(context.Context) error }
	switch c.Verb {
	case "create":
		_, err := admin.CreateSavepoint(ctx, app, c.Savepoint, admin.SavepointOptions{Progress: progress})
		return err
	case "restore":
		plan, err = admin.PlanRestore(ctx, app, c.Savepoint, admin.RestoreOptions{Progress: progress})
	default:
		plan, err = admin.PlanReset(ctx, app, admin.ResetOptions{To: admin.Start()})
	}
	if err != nil {
		return err
	}
	return plan.Apply(ctx)
}

func startChore(t testing.TB, j job, c *chore, env ...string) *process {
	t.Helper()
	text, err := json.Marshal(c)
	apptest.Must(t, err)
	return start(t, j, append(env, choreEnv+"="+string(text))...)
}

// victim is an application whose tools get killed. It has counted in two runs, and
// has a savepoint after each.
type victim struct {
	*apptest.Site
	job         job
	random      *rand.Rand
	early, late string
}

const victimKeys, victimRecords = 2000, 6000

func newVictim(t *testing.T, stream uint64) *victim {
	s := apptest.NewSite(t, 3)
	v := &victim{
		Site:   s,
		job:    job{Workload: "regroup", ID: s.ID, In: s.In, Out: s.Out, Brokers: s.Brokers},
		random: rand.New(rand.NewPCG(*toolSeed, stream)),
	}
	for i, dir := range []*string{&v.early, &v.late} {
		load(t, s.Brokers, s.In, victimRecords, func(i int) (string, []byte) { return key(i), []byte(key(i % victimKeys)) })
		v.wantCounts(int64(i+1) * victimRecords / victimKeys)
		*dir = v.newDir()
		v.finish("create", *dir)
	}
	return v
}

func (v *victim) newDir() string { return filepath.Join(v.T.TempDir(), "savepoint") }

// wantCounts runs the application, and checks that it ends with each key at a count.
func (v *victim) wantCounts(each int64) {
	v.T.Helper()
	v.job.Out = v.Topic(kafkatest.Name("out"), 1)
	v.Out = v.job.Out
	topology, err := v.job.topology()
	apptest.Must(v.T, err)
	want := map[string]int64{}
	for i := range victimKeys {
		want[key(i)] = each
	}
	in := v.Start(topology)
	v.WantCounts(in, want)
	in.Stop()
}

// finish runs a chore to its end, and returns how many steps it took.
func (v *victim) finish(verb, dir string) int64 {
	v.T.Helper()
	c := &chore{Verb: verb, Savepoint: dir}
	apptest.Must(v.T, c.do(v.job))
	return c.steps.Load()
}

// kill runs a chore in a process that dies at one of so many steps, unless it ends first.
func (v *victim) kill(verb, dir string, from, steps int64) {
	v.T.Helper()
	c := &chore{Verb: verb, Savepoint: dir, KillAt: from + v.random.Int64N(steps-from+1), KillMicros: v.random.Int64N(2000)}
	p := startChore(v.T, v.job, c)
	<-p.exited
	if status := p.command.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL && status.ExitStatus() != 0 {
		v.T.Fatalf("%s failed: %s", verb, p.log())
	}
	v.T.Logf("%s, to be killed at step %d of %d: %v", verb, c.KillAt, steps, p.command.ProcessState)
}

// contents returns all that a savepoint says of the application.
func (v *victim) contents(dir string) string {
	v.T.Helper()
	info, err := admin.InspectSavepoint(v.T.Context(), dir, admin.SavepointOptions{})
	apptest.Must(v.T, err)
	topology, err := v.job.topology()
	apptest.Must(v.T, err)
	e, err := admin.EditSavepoint(v.T.Context(), topology, dir, admin.SavepointOptions{})
	apptest.Must(v.T, err)
	defer e.Close()
	var text strings.Builder
	fmt.Fprintln(&text, info.Offsets, info.StreamTime, info.Repartitions)
	if len(info.Stores) > 0 {
		_, err = e.Export(&text, "counts")
	}
	apptest.Must(v.T, err)
	return text.String()
}

// standing returns the application's contents, or "" if it refuses to start on half an
// operation. A request that the dead process sent may still change which it is.
func (v *victim) standing() (contents string) {
	v.T.Helper()
	kafkatest.Eventually(v.T, "the application to be whole, or to refuse to start", func() bool {
		dir := v.newDir()
		err := (&chore{Verb: "create", Savepoint: dir}).do(v.job)
		if err == nil {
			contents = v.contents(dir)
			return true
		}
		ctx, cancel := context.WithCancel(v.T.Context())
		defer cancel()
		app, err := v.job.app(streams.StateDir(v.T.TempDir()), streams.OnState(func(state streams.State) {
			if state == streams.Running {
				cancel()
			}
		}))
		apptest.Must(v.T, err)
		app.Pause()
		err = app.Run(ctx)
		if err != nil {
			apptest.WantError(v.T, err, "has begun and not ended")
		}
		return err != nil
	})
	return contents
}

func TestAKilledCreateLeavesAWholeSavepointOrNone(t *testing.T) {
	v := newVictim(t, 1)
	want, steps := v.contents(v.late), v.finish("create", v.newDir())
	for range *toolKills {
		dir := v.newDir()
		v.kill("create", dir, steps/2, steps) // The first half only asks questions.
		if _, err := admin.InspectSavepoint(t.Context(), dir, admin.SavepointOptions{}); err != nil {
			t.Log(err)
			v.finish("create", dir)
		}
		apptest.Equal(t, v.contents(dir), want)
	}
	load(t, v.Brokers, v.In, victimKeys, func(i int) (string, []byte) { return key(i), []byte(key(i)) })
	v.wantCounts(2*victimRecords/victimKeys + 1)
}

func TestAKilledRestoreOrResetIsAllOrNothing(t *testing.T) {
	for stream, verb := range []string{"restore", "reset"} {
		t.Run(verb, func(t *testing.T) {
			v := newVictim(t, uint64(2+stream))
			before, steps := v.contents(v.late), v.finish(verb, v.early)
			after, halves := v.standing(), 0
			if verb == "restore" {
				apptest.Equal(t, after, v.contents(v.early))
			}
			// A kill that leaves half is followed by one in the run that should repair it.
			for kills, now := 0, after; kills < *toolKills || halves == 0; kills++ {
				if now == after {
					v.finish("restore", v.late)
				}
				v.kill(verb, v.early, steps/4, steps)
				now = v.standing()
				if now == "" {
					halves++
				} else if now != before && now != after {
					t.Fatalf("the application would start on neither the old state nor the new, but:\n%.1000s", now)
				}
			}
			t.Logf("%d kills left half a %s", halves, verb)
			v.finish(verb, v.early)
			apptest.Equal(t, v.standing(), after)
			v.wantCounts(2 * victimRecords / victimKeys)
		})
	}
}

// BenchmarkSavepoint times a replay of distinct keys, which all become state, and then
// a savepoint and its restore, each in a process of its own under the default budget.
func BenchmarkSavepoint(b *testing.B) {
	var brokers []string
	if kafkatest.Real() {
		brokers = kafkatest.Brokers(b)
	} else {
		brokers = fastBroker(b)
	}
	const partitions, limit = 4, "GOMEMLIMIT=384MiB"
	j, noise, dir := newJob(b, brokers, "latest", partitions), newNoise(), filepath.Join(b.TempDir(), "savepoint")
	load(b, brokers, j.In, *savepointMiB<<10, func(i int) (string, []byte) { return key(i), noise.bytes(1 << 10) })
	j.Budget = 256 << 20
	measure := func(name string, run func() *process) {
		began := time.Now()
		p := run()
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
		b.ReportMetric(float64(p.peakKiB.Load()>>10), name+"-peak-rss-MiB")
	}
	measure("replay", func() *process {
		replay := j
		replay.StopAfter = int64(*savepointMiB << 10)
		p := start(b, replay, limit)
		p.wait()
		return p
	})
	for _, verb := range []string{"create", "restore"} {
		measure(verb, func() *process {
			p := startChore(b, j, &chore{Verb: verb, Savepoint: dir}, limit)
			p.wait()
			if p.peakKiB.Load()<<10 > int64(j.Budget) {
				b.Errorf("%s took %d MiB, on a budget of %d", verb, p.peakKiB.Load()>>10, j.Budget>>20)
			}
			return p
		})
	}
	measure("first-start", func() *process {
		p := start(b, j, limit)
		p.runs(partitions)
		return p
	})
	info, err := admin.InspectSavepoint(b.Context(), dir, admin.SavepointOptions{})
	apptest.Must(b, err)
	apptest.Equal(b, info.Stores[0].Rows, int64(*savepointMiB<<10))
	b.ReportMetric(0, "ns/op")
}
