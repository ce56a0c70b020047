package cluster_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// connect returns a cluster that has topic "rows", of two partitions.
func connect(t *testing.T) (*cluster.Cluster, *kfake.Cluster) {
	t.Helper()
	fake := kafkatest.Fake(t)
	kafkatest.CreateTopic(t, fake.ListenAddrs(), "rows", 2)
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)}, kafkatest.Timeout, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c, fake
}

func TestRetryGoesOnUntilAnErrorIsPermanent(t *testing.T) {
	answers := []error{kerr.NotLeaderForPartition, errors.New("connection reset"), kerr.TopicAuthorizationFailed, nil}
	err := (&cluster.Cluster{Logger: zap.NewNop()}).Retry(t.Context(), "read", func() error {
		answer := answers[0]
		answers = answers[1:]
		return answer
	})
	if !errors.Is(err, kerr.TopicAuthorizationFailed) || !strings.Contains(err.Error(), "grant the ACLs") {
		t.Errorf("got %v", err)
	}
}

func TestCommitOffsetsNoticesOffsetsThatAreNotKept(t *testing.T) {
	c, fake := connect(t)
	tp := record.TopicPartition{Topic: "rows", Partition: 1}
	if err := c.CommitOffsets(t.Context(), "shop", map[record.TopicPartition]cluster.Committed{tp: {At: 7, Metadata: "m"}}); err != nil {
		t.Fatal(err)
	}
	fake.ControlKey(int16(kmsg.OffsetCommit), func(request kmsg.Request) (kmsg.Response, error, bool) {
		asked := request.(*kmsg.OffsetCommitRequest).Topics[0]
		response := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		response.Topics = []kmsg.OffsetCommitResponseTopic{
			{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{Partition: 1}}},
		}
		return response, nil, true
	})
	err := c.CommitOffsets(t.Context(), "shop", map[record.TopicPartition]cluster.Committed{tp: {At: 9}})
	if !errors.Is(err, cluster.ErrOffsetsNotKept) {
		t.Errorf("a commit that was acknowledged and dropped gives %v", err)
	}
}

func TestBulkProducerCopiesRecordsLargerThanItsBuffer(t *testing.T) {
	c, fake := connect(t)
	producer, err := c.NewBulkProducer(t.Context(), "rows", cluster.BulkOptions{BufferBytes: 1 << 10})
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	reused := &record.Raw{Key: []byte{0}, Value: make([]byte, 4<<10)}
	for i := range 3 {
		reused.Key[0] = 'a' + byte(i)
		reused.Time = int64(10 + i)
		if err := producer.Produce(1, reused); err != nil {
			t.Fatal(err)
		}
	}
	if err := producer.Flush(); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range kafkatest.ReadAll(t, fake.ListenAddrs(), "rows") {
		got = append(got, fmt.Sprintf("%d/%s@%d", r.Partition, r.Key, r.Timestamp.UnixMilli()))
	}
	if want := "[1/a@10 1/b@11 1/c@12]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBulkProducerStopsAtARecordThatIsRefused(t *testing.T) {
	c, fake := connect(t)
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "rows", Err: kerr.TopicAuthorizationFailed, Count: 1})
	producer, err := c.NewBulkProducer(t.Context(), "rows", cluster.BulkOptions{BufferBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	err = errors.Join(producer.Produce(1, &record.Raw{Key: []byte("a")}), producer.Flush())
	if !errors.Is(err, kerr.TopicAuthorizationFailed) || !strings.Contains(err.Error(), "partition 1") {
		t.Errorf("got %v", err)
	}
	if later := producer.Produce(0, &record.Raw{Key: []byte("b")}); !errors.Is(later, kerr.TopicAuthorizationFailed) {
		t.Errorf("a later record gives %v", later)
	}
}
