package idle_test

import (
	"context"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// fleet is the instances of a story's application.
type fleet struct {
	*story
	t         *testing.T
	id        string
	network   *proxy.Network
	instances []*instance
	mending   sync.WaitGroup
}

type instance struct {
	*streams.App
	link *proxy.Link
	stop func()
}

func (f *fleet) start() *instance {
	link := f.network.NewLink()
	app, err := streams.New(f.id, f.topology(f.t), streams.Brokers(f.network.Brokers...),
		streams.ClientOptions(kgo.Dialer(link.DialContext)),
		streams.StateDir(f.t.TempDir()), streams.PebbleOptions(inMemory), streams.MemoryBudget(32<<20),
		streams.Workers(2), streams.StartTimeout(time.Minute))
	apptest.Must(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- app.Run(ctx) }()
	in := &instance{App: app, link: link, stop: sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			f.t.Error(err)
		}
	})}
	f.t.Cleanup(in.stop)
	return in
}

func inMemory(o *pebble.Options) {
	o.FS = vfs.NewMem()
	o.DisableTableStats = true
	o.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
}

func (f *fleet) upTo(d time.Duration) time.Duration { return time.Duration(f.random.Int64N(int64(d))) }

// disturb may replace an instance, or put some brokers out of its reach for a while.
func (f *fleet) disturb() {
	i := f.random.IntN(len(f.instances))
	switch f.random.IntN(4) {
	case 0:
		f.mending.Wait()
		f.instances[i].stop()
		f.instances[i] = f.start()
	case 1:
		_, mend := f.instances[i].link.Cut(f.network.Brokers[f.random.IntN(len(f.network.Brokers)):]...)
		down := f.upTo(5 * time.Second)
		f.mending.Go(func() {
			time.Sleep(down)
			mend()
		})
	}
}

// play tells a story on brokers. The results must follow its end within patience.
func play(t *testing.T, seed uint64, network *proxy.Network, patience time.Duration) {
	f := &fleet{t: t, id: kafkatest.Name("quiet"), network: network}
	f.story = newStory(seed, f.id+".")
	client := kafkatest.Client(t, network.Brokers, kgo.Dialer(network.Dial),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for topic := range map[string]bool{f.orders: true, f.payments: true, f.out: true} {
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), f.partitions, -1, map[string]*string{"retention.ms": new("-1")}, topic)
		apptest.Must(t, err)
		kafkatest.Eventually(t, "the leaders of "+topic, func() bool {
			client.ForceMetadataRefresh()
			ends, err := kadm.NewClient(client).ListEndOffsets(t.Context(), topic)
			return err == nil && ends.Error() == nil && len(ends[topic]) == int(f.partitions)
		})
	}
	for range 1 + f.random.IntN(3) {
		f.instances = append(f.instances, f.start())
	}
	for _, burst := range f.bursts {
		time.Sleep(f.upTo(3 * time.Second)) // Often long enough for tasks to be idle.
		for _, e := range burst {
			apptest.Must(t, client.ProduceSync(t.Context(), &kgo.Record{
				Topic: e.topic, Partition: e.partition, Key: []byte("k"), Value: []byte(e.value), Timestamp: e.at,
			}).FirstErr())
		}
		time.Sleep(f.upTo(500 * time.Millisecond))
		f.disturb()
	}
	f.mending.Wait()

	quietAt, got := time.Now(), map[string]int64{}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for client.AddConsumeTopics(f.out); !maps.Equal(got, f.want) && ctx.Err() == nil; {
		for r := range client.PollFetches(ctx).RecordsAll() {
			got[string(r.Key)] += int64(binary.BigEndian.Uint64(r.Value))
		}
	}
	t.Logf("waited %v", time.Since(quietAt).Round(100*time.Millisecond))
	for _, in := range f.instances {
		if !maps.Equal(got, f.want) {
			t.Logf("%+v", in.Status())
		}
	}
	apptest.Equal(t, got, f.want)
}

func TestWindowsBehindAJoinCloseInVirtualTime(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			virtual := new(kfake.VirtualNetwork)
			cluster := kafkatest.Fake(t, kfake.NumBrokers(3), kfake.Ports(9001, 9002, 9003), kfake.ListenFn(virtual.Listen))
			t.Cleanup(func() { time.Sleep(time.Second) }) // A closed client may still be pausing after a dial.
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 1))
			play(t, seed, &proxy.Network{Brokers: cluster.ListenAddrs(), Dial: virtual.DialContext, Latency: func() time.Duration {
				mu.Lock()
				defer mu.Unlock()
				return time.Duration(1+random.IntN(8)) * time.Millisecond
			}}, 40*time.Second)
		})
	})
}

func TestWindowsBehindAJoinCloseOnKafka(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("needs Apache Kafka: run `make test-kafka`")
	}
	eachSeed(t, 1, func(t *testing.T, seed uint64) {
		t.Parallel()
		play(t, seed, &proxy.Network{Brokers: kafkatest.Brokers(t), Dial: new(net.Dialer).DialContext}, kafkatest.Timeout)
	})
}
