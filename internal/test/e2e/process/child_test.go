package process

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// childEnv holds a job, which turns the test binary into an application.
const childEnv = "MILLRACE_TRIAL_JOB"

type job struct {
	Workload, ID, In, Other, Out string
	Brokers                      []string
	Dir, Instance                string
	Budget, Standbys             int
	// Results is how many a workload makes of one record, if it is such a one.
	Results int
	// These are zero for the defaults.
	IntervalMs, TimeoutMs int
	// StopAfter ends the process once it has committed so many records.
	StopAfter int64
	// Serve answers queries on loopback, with a short session.
	Serve bool
}

// report is what a child prints whenever it has been a while.
type report struct {
	Status streams.Status
	// Restores holds each finished restore of an active task.
	Restores []streams.StoreProgress
	// PeakLive is the most that a garbage collection has found alive.
	PeakLive uint64
	// Address is the URL of a job that serves.
	Address string
	// Holding says that a transaction has all its records, and is kept from ending.
	Holding bool
}

const session = 6 * time.Second

func TestMain(m *testing.M) {
	encoded := os.Getenv(childEnv)
	if encoded == "" {
		os.Exit(m.Run())
	}
	stopProfile := profile()
	var j job
	err := json.Unmarshal([]byte(encoded), &j)
	if err == nil {
		err = j.run()
	}
	stopProfile()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// profile writes a CPU profile to the directory in MILLRACE_TRIAL_PROFILES, if that is set.
func profile() (stop func()) {
	if dir := os.Getenv("MILLRACE_TRIAL_PROFILES"); dir != "" {
		if file, err := os.Create(filepath.Join(dir, fmt.Sprint(os.Getpid(), ".prof"))); err == nil &&
			pprof.StartCPUProfile(file) == nil {
			return pprof.StopCPUProfile
		}
	}
	return func() {}
}

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func (j job) topology() (*streams.Topology, error) {
	length := func(value string) int64 { return int64(len(value)) }
	b := streams.NewBuilder()
	in, out := b.Stream(text(j.In)), streams.NewTopic(j.Out, serde.String(), serde.Int64())
	switch j.Workload {
	case "count":
		in.GroupByKey().Count("counts").ToStream().To(out)
	case "regroup":
		in.GroupBy(func(_, value string) string { return value }).Count("counts").ToStream().To(out)
	case "latest":
		in.GroupByKey().Reduce("latest", func(_, value string) string { return value }).ToStream().MapValues(length).To(out)
	case "tally":
		in.MapValues(stamp).GroupByKey().Reduce(tallyStore, addTallies).ToStream().To(text(j.Out))
	case "join":
		in.OuterJoin("pairs", b.Stream(text(j.Other)), streams.JoinWithin(time.Hour), func(left, right streams.Optional[string]) int64 {
			return length(left.Value) + length(right.Value)
		}).To(out)
	default:
		j.addBulkyWorkload(b, in)
	}
	return b.Build()
}

func (j job) run() error {
	topology, err := j.topology()
	if err != nil {
		return err
	}
	logger, err := zap.NewDevelopment(zap.IncreaseLevel(zap.InfoLevel), zap.AddStacktrace(zap.FatalLevel))
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var restores []streams.StoreProgress
	options := []streams.Option{
		streams.Brokers(j.Brokers...), streams.StateDir(j.Dir), streams.Logger(logger),
		streams.Standbys(j.Standbys), streams.SessionTimeout(session),
		streams.OnRestore(func(p streams.StoreProgress) {
			mu.Lock()
			defer mu.Unlock()
			if p.Done && !p.Standby {
				restores = append(restores, p)
			}
		}),
	}
	if j.Instance != "" {
		options = append(options, streams.InstanceID(j.Instance))
	}
	if j.Budget != 0 {
		options = append(options, streams.MemoryBudget(j.Budget))
	}
	if j.IntervalMs != 0 {
		options = append(options, streams.CommitInterval(time.Duration(j.IntervalMs)*time.Millisecond))
	}
	if j.TimeoutMs != 0 {
		options = append(options, streams.TransactionTimeout(time.Duration(j.TimeoutMs)*time.Millisecond))
	}
	var tap kafkatest.Tap
	if j.Serve {
		options = append(options, streams.SessionTimeout(kafkatest.ShortSession), holdCommitsOnSignal(&tap))
	}
	app, err := streams.New(j.ID, topology, options...)
	if err != nil {
		return err
	}
	var address string
	if j.Serve {
		address, err = serve(app)
		if err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		var r report
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for range time.Tick(50 * time.Millisecond) {
			metrics.Read(live)
			mu.Lock()
			r = report{Status: app.Status(), Restores: slices.Clone(restores), PeakLive: max(r.PeakLive, live[0].Value.Uint64())}
			mu.Unlock()
			r.Holding = tap.Count(kmsg.EndTxn, kafkatest.Delay) > 0
			r.Address = address
			line, err := json.Marshal(r)
			if err != nil {
				panic(err) // Or the parent would wait for a report that never comes.
			}
			// If the parent has gone, the broken pipe ends this process.
			fmt.Printf("%s\n", line)
			if j.StopAfter > 0 && r.Status.Counts.Processed >= j.StopAfter {
				stop()
			}
		}
	}()
	return app.Run(ctx)
}
