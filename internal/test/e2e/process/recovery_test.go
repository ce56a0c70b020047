package process

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

const (
	recoveryPartitions = 4
	recoveryKeys       = 1 << 20 // of 1 KiB each
)

// pulse keeps input flowing, and notes when each partition's committed output arrives.
type pulse struct {
	mu sync.Mutex
	// longest is the longest silence since the last reset.
	longest [recoveryPartitions]time.Duration
	heardAt [recoveryPartitions]time.Time
	// newest is when the input of the latest output was sent.
	newest [recoveryPartitions]time.Time
}

// startPulse updates 2,000 keys a second.
func startPulse(b *testing.B, j job) *pulse {
	p, ctx := &pulse{}, b.Context()
	client := kafkatest.Client(b, j.Brokers, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.ProducerLinger(0),
		kgo.ConsumeTopics(j.Out), kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	go func() {
		random, noise := rand.New(rand.NewPCG(5, 6)), newNoise()
		for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
			for range 20 {
				client.Produce(context.Background(), &kgo.Record{
					Topic: j.In, Key: []byte(key(random.IntN(recoveryKeys))), Value: noise.bytes(1 << 10),
				}, nil)
			}
		}
	}()
	go func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx).EachRecord(p.hear)
		}
	}()
	return p
}

func (p *pulse) hear(r *kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.longest[r.Partition] = max(p.longest[r.Partition], now.Sub(p.heardAt[r.Partition]))
	p.heardAt[r.Partition] = now
	p.newest[r.Partition] = r.Timestamp
}

// settle waits until every partition has put out input that was sent a while from
// now, and returns each one's longest silence since the last call.
func (p *pulse) settle(alive *process, after time.Duration) (longest [recoveryPartitions]time.Duration) {
	target := time.Now().Add(after)
	alive.until("output on every partition", func(*report) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		if slices.ContainsFunc(p.newest[:], target.After) {
			return false
		}
		longest, p.longest = p.longest, [recoveryPartitions]time.Duration{}
		return true
	})
	return longest
}

// split returns the longest silence among some tasks' partitions, and among the rest.
func split(silences [recoveryPartitions]time.Duration, tasks []streams.TaskID) (theirs, others float64) {
	for partition, silence := range silences {
		if slices.ContainsFunc(tasks, func(id streams.TaskID) bool { return int(id.Partition) == partition }) {
			theirs = max(theirs, silence.Seconds())
		} else {
			others = max(others, silence.Seconds())
		}
	}
	return theirs, others
}

// BenchmarkRecovery measures, with 1 GiB of state under steady updates, how long a
// read-committed reader hears nothing from a task: when it moves to a new instance,
// when its process is killed and restarted, and when a standby takes over.
func BenchmarkRecovery(b *testing.B) {
	brokers, noise := fastBroker(b), newNoise()
	j := newJob(b, brokers, "latest", recoveryPartitions)
	load(b, brokers, j.In, recoveryKeys, func(i int) (string, []byte) { return key(i), noise.bytes(1 << 10) })
	j.Instance = "first"
	first := start(b, j)
	first.until("the state to be built", func(r *report) bool { return r.Status.Counts.Processed >= recoveryKeys })
	pulse := startPulse(b, j)
	pulse.settle(first, 5*time.Second)
	steady, _ := split(pulse.settle(first, 5*time.Second), first.latest.Load().running())
	b.ReportMetric(steady, "steady-silence-s")

	j.Instance = "second"
	began, second := time.Now(), start(b, j)
	second.runs(2)
	b.ReportMetric(time.Since(began).Seconds(), "warm-up-s")
	moved, stayed := split(pulse.settle(first, 4*time.Second), second.latest.Load().running())
	b.ReportMetric(moved, "moved-silence-s")
	b.ReportMetric(stayed, "stayed-silence-s")

	held := second.latest.Load().running()
	second.kill()
	second = start(b, second.job)
	restarted, _ := split(pulse.settle(second, time.Second), held)
	b.ReportMetric(restarted, "restart-silence-s")

	pair := []*process{first, second}
	for i, p := range pair {
		p.stop()
		p.job.Standbys = 1
		pair[i] = start(b, p.job)
		pair[i].until("an assignment", func(r *report) bool { return r.Status.State == streams.Running })
	}
	for _, p := range pair {
		p.until("standbys that have caught up", func(r *report) bool {
			behind := slices.ContainsFunc(r.Status.Tasks, func(task streams.TaskStatus) bool {
				return task.RestoreLag < 0 || task.RestoreLag > 1000
			})
			return len(r.running()) == 2 && len(r.Status.Tasks) == 4 && !behind
		})
	}
	pulse.settle(pair[0], 2*time.Second)
	held = pair[1].latest.Load().running()
	pair[1].kill()
	failedOver, _ := split(pulse.settle(pair[0], time.Second), held)
	b.ReportMetric(failedOver, "failover-silence-s")
	// The broker counts the session from the last heartbeat, up to half a second before the kill.
	b.ReportMetric(failedOver-(session-500*time.Millisecond).Seconds(), "failover-after-detection-s")
}
