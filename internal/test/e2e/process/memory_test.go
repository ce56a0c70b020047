// The race detector changes how memory is used, and turns on Pebble's slow self-checks.
//go:build !race

package process

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

const smallBudget = 32 << 20

func wantLiveWithinBudget(t *testing.T, j job) {
	t.Helper()
	j.Budget = smallBudget
	p := start(t, j)
	p.wait()
	wantLittleAlive(t, p)
}

func wantLittleAlive(t *testing.T, p *process) {
	t.Helper()
	live := p.latest.Load().PeakLive
	t.Logf("at most %d MiB were alive", live>>20)
	if live == 0 || live > 2*smallBudget {
		t.Errorf("%d MiB were alive, on a budget of %d MiB", live>>20, smallBudget>>20)
	}
}

func TestMemoryOfAJoinLevelsOffWhateverThePartitions(t *testing.T) {
	const records = 50_000 // Three times the budget, on the two sides together.
	for _, partitions := range []int32{1, 32} {
		t.Run(fmt.Sprint(partitions), func(t *testing.T) {
			brokers, noise := kafkatest.Brokers(t), newNoise()
			j := newJob(t, brokers, "join", partitions)
			kafkatest.CreateTopic(t, brokers, j.Other, partitions)
			for _, topic := range []string{j.In, j.Other} {
				load(t, brokers, topic, records, func(i int) (string, []byte) {
					return key(i), noise.bytes(1000)
				}, kgo.ProducerBatchMaxBytes(64<<10))
			}
			j.StopAfter = 2 * records
			wantLiveWithinBudget(t, j)
		})
	}
}

func TestMemoryDoesNotGrowWithACompressedBacklog(t *testing.T) {
	const records = 40_000 // Twelve times the budget, and all of it fits one fetch.
	brokers, blank := kafkatest.Brokers(t), make([]byte, 10_000)
	j := newJob(t, brokers, "count", 4)
	load(t, brokers, j.In, records, func(i int) (string, []byte) {
		return key(i % 100), blank
	}, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	j.StopAfter = records
	wantLiveWithinBudget(t, j)
}

// BenchmarkMemory reports peak resident memory on a backlog of distinct keys, which
// all become state, under the default budget and the advised GOMEMLIMIT.
func BenchmarkMemory(b *testing.B) {
	brokers := fastBroker(b)
	for _, partitions := range []int32{4, 64} {
		for _, mib := range []int{200, 2000} {
			b.Run(fmt.Sprintf("partitions=%d/MiB=%d", partitions, mib), func(b *testing.B) {
				j, noise := newJob(b, brokers, "latest", partitions), newNoise()
				j.Budget = 256 << 20
				j.StopAfter = int64(mib << 10)
				load(b, brokers, j.In, mib<<10, func(i int) (string, []byte) { return key(i), noise.bytes(1 << 10) })
				p := start(b, j, "GOMEMLIMIT=368MiB")
				p.wait()
				b.ReportMetric(float64(p.peakKiB.Load()>>10), "peak-rss-MiB")
				b.ReportMetric(float64(p.latest.Load().PeakLive>>20), "peak-live-MiB")
			})
		}
	}
}
