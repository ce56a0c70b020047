package produce

import (
	"encoding/binary"
	"flag"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

var exhaustEpochs = flag.Bool("exhaust-epochs", false, "commit until a producer id has no epoch left")

// Under the second transaction protocol each commit takes an epoch. The broker then hands out a new producer id.
func TestAWorkerCountsExactlyThroughEpochExhaustion(t *testing.T) {
	if !*exhaustEpochs || !kafkatest.Real() {
		t.Skip("takes minutes, on Apache Kafka: run `make test-epochs`")
	}
	const commits = math.MaxInt16 + 500
	s := apptest.NewSite(t, 1)
	in := s.Start(build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).GroupByKey().Count("counts").ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
	}), streams.Workers(1), streams.CommitInterval(time.Millisecond), streams.MaintenanceInterval(10*time.Second))

	// The next record is sent once the last has been written, and so while that is being committed. Each has a commit to itself.
	client := kafkatest.Client(t, s.Brokers, kgo.ConsumeTopics(s.Out), kgo.ProducerLinger(0))
	for range commits {
		apptest.Must(t, client.ProduceSync(t.Context(), kafkatest.Record(s.In, "k", "v")).FirstErr())
		apptest.Must(t, client.PollFetches(t.Context()).Err())
	}
	s.WantCounts(in, map[string]int64{"k": commits})

	written := kafkatest.ReadAll(t, s.Brokers, s.Out)
	apptest.Equal(t, len(written), commits)
	lastEpochs := map[int64]int16{}
	for i, r := range written {
		apptest.Equal(t, binary.BigEndian.Uint64(r.Value), uint64(i+1))
		lastEpochs[r.ProducerID] = r.ProducerEpoch
	}
	apptest.Equal(t, len(lastEpochs), 2)
	apptest.Equal(t, lastEpochs[written[0].ProducerID], math.MaxInt16-1)
	apptest.Equal(t, in.Logged("a commit failed"), false)
	in.Stop()
	t.Logf("%d commits; the last epoch of each producer id: %v", len(written), lastEpochs)
}
