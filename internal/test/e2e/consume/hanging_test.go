package consume_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// A partition that has lost its last marker is as one to which the coordinator never sent it.

func changelogsMarker(s *apptest.Site, truncate func(string, int64)) {
	changelog := s.ID + "-counts-changelog"
	first := s.Start(counting(s))
	s.Send("a")
	s.WantCounts(first, counts{"a": 1})
	first.Stop()
	awaitMarker(s, changelog)
	truncate(changelog, 1)
	in := s.Start(counting(s), streams.TransactionTimeout(2*time.Second))
	s.Send("a")
	commitHanging(s, in, changelog)
	s.WantCounts(in, counts{"a": 2})
}

func inputsMarker(s *apptest.Site, truncate func(string, int64)) {
	apptest.Must(s.T, openInInput(s).EndTransaction(s.T.Context(), kgo.TryCommit))
	awaitMarker(s, s.In)
	truncate(s.In, 1)
	in := s.Start(counting(s), streams.TransactionTimeout(2*time.Second))
	commitHanging(s, in, s.In)
	s.WantCounts(in, counts{"a": 1})
}

func TestALongTransactionIsNotCalledHanging(t *testing.T) {
	s := apptest.NewSite(t, 1)
	upstream := openInInput(s)
	in := s.StartTapped(counting(s), streams.TransactionTimeout(time.Second))
	in.Until("a search to end, and the next to begin", func() bool { return in.Tap.Count(kmsg.DescribeTransactions, kafkatest.Pass) >= 2 })
	apptest.Equal(t, in.Logged("Kafka has left a transaction hanging"), false)
	in.Runs(1)
	apptest.Must(t, upstream.EndTransaction(t.Context(), kgo.TryCommit))
	s.WantCounts(in, counts{"a": 1})
}

// openInInput returns a producer that has one record of the input in its open transaction.
func openInInput(s *apptest.Site) *kgo.Client {
	producer := kafkatest.Client(s.T, s.Brokers, kgo.TransactionalID(s.ID+"-upstream"), kgo.TransactionTimeout(kafkatest.Timeout))
	apptest.Must(s.T, producer.BeginTransaction())
	apptest.Must(s.T, producer.ProduceSync(s.T.Context(), kafkatest.Record(s.In, "a", "a")).FirstErr())
	return producer
}

// awaitMarker waits for the marker that follows a topic's only record.
func awaitMarker(s *apptest.Site, topic string) {
	kafkatest.Eventually(s.T, "the marker", func() bool { return s.Offsets(topic, true)[0] == 2 })
}

// commitHanging waits until the instance names the transaction, and applies the remedy.
func commitHanging(s *apptest.Site, in *apptest.Instance, topic string) {
	named := fmt.Sprintf("topic %q partition 0 has a hanging transaction at offset 0, of producer ", topic)
	in.Until("the hanging transaction to be named", func() bool {
		return strings.Contains(fmt.Sprint(in.Ready()), named) && in.Logged(named)
	})
	apptest.WantError(s.T, in.Ready(), `transactional id "`+s.ID, "look up its outcome")
	apptest.Equal(s.T, kafkatest.EndHanging(s.T, s.Admin, topic, 0, 0, kgo.TryCommit), true)
	in.Runs(1)
}
