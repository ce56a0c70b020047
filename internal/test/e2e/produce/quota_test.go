package produce

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

var (
	quotaRate    = flag.Float64("quota", 500_000, "the produce quota of the quota tests, in bytes a second")
	quotaBacklog = flag.Int("quota-backlog", 10_000, "the records of 1,000 bytes that wait behind that quota")
)

// underQuota returns a site, and the option that makes an instance subject to a produce quota of the site's own.
func underQuota(t *testing.T, partitions int32) (*apptest.Site, streams.Option) {
	if !kafkatest.Real() {
		t.Skip("only Apache Kafka enforces quotas")
	}
	s := apptest.NewSite(t, partitions)
	alter := func(op kadm.AlterClientQuotaOp) {
		op.Key = "producer_byte_rate"
		client := kadm.ClientQuotaEntity{{Type: "client-id", Name: &s.ID}}
		entry := kadm.AlterClientQuotaEntry{Entity: client, Ops: []kadm.AlterClientQuotaOp{op}}
		altered, err := s.Admin.AlterClientQuotas(context.WithoutCancel(t.Context()), []kadm.AlterClientQuotaEntry{entry})
		apptest.Must(t, err)
		apptest.Must(t, altered[0].Err)
	}
	alter(kadm.AlterClientQuotaOp{Value: *quotaRate})
	t.Cleanup(func() { alter(kadm.AlterClientQuotaOp{Remove: true}) })
	kafkatest.Eventually(t, "the quota", func() bool {
		ofClient := []kadm.DescribeClientQuotaComponent{{Type: "client-id", MatchName: &s.ID}}
		quotas, err := s.Admin.DescribeClientQuotas(t.Context(), true, ofClient)
		return err == nil && len(quotas) == 1
	})
	return s, streams.ClientOptions(kgo.ClientID(s.ID))
}

func noise(bytes int) string {
	value := make([]byte, bytes)
	_, _ = rand.Read(value)
	return string(value)
}

func TestNoCommitOfABacklogTimesOutUnderAQuota(t *testing.T) {
	for _, partitions := range []int32{1, 4} {
		t.Run(fmt.Sprint(partitions), func(t *testing.T) {
			s, throttled := underQuota(t, partitions)
			var records []*kgo.Record
			for i := range *quotaBacklog {
				records = append(records, kafkatest.Record(s.In, fmt.Sprint(i), noise(1000)))
			}
			kafkatest.Produce(t, s.Brokers, records...)
			began := time.Now()
			in := s.Start(copying(s), throttled, streams.MemoryBudget(256<<20), streams.CommitInterval(time.Second))
			for quarter := range 4 { // One wait would be too long for a large backlog.
				in.Until("the backlog", func() bool { return in.Status().Counts.Processed >= int64((quarter+1)*len(records)/4) })
			}

			commits := in.Status().Commits
			t.Logf("%d commits took %v", commits.Succeeded, time.Since(began))
			apptest.Equal(t, commits.Failed, 0)
			apptest.Equal(t, in.Logged("a broker is throttling commits"), true)
			apptest.Equal(t, slices.Sorted(slices.Values(outputKeys(s))), slices.Sorted(slices.Values(keys(records))))
		})
	}
}

func TestACommitThatCannotBeSplitNamesTheQuotaWhenItTimesOut(t *testing.T) {
	s, throttled := underQuota(t, 1)
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).FlatMapValues(func(string) []string { return make([]string, 200) }).
			MapValues(func(string) string { return noise(100_000) }).To(text(s.Out))
	})
	in := s.Start(topology, throttled, streams.TransactionTimeout(3*time.Second), streams.ShutdownTimeout(time.Second))
	s.Send("a")
	in.Until("the warning", func() bool { return in.Logged("a broker throttled the commit until it timed out") })
	apptest.Equal(t, in.Status().Counts.Processed, 0)
}
