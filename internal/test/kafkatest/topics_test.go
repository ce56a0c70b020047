package kafkatest_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantValues(t *testing.T, records []*kgo.Record, want ...string) {
	t.Helper()
	var got []string
	for _, record := range records {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("values = %q, want %q", got, want)
	}
}

func TestReadersSeeOnlyCommittedRecords(t *testing.T) {
	brokers, topic := kafkatest.Brokers(t), kafkatest.Name("ledger")
	kafkatest.CreateTopic(t, brokers, topic, 3)
	wantValues(t, kafkatest.ReadAll(t, brokers, topic))

	producer := kafkatest.Client(t, brokers, kgo.TransactionalID(kafkatest.Name("writer")))
	for _, value := range []string{"first", "aborted", "second", "aborted"} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), kafkatest.Record(topic, "key", value)).FirstErr())
		must(t, producer.EndTransaction(t.Context(), value != "aborted"))
	}
	wantValues(t, kafkatest.ReadAll(t, brokers, topic), "first", "second")
	wantValues(t, kafkatest.ReadCount(t, brokers, topic, 2), "first", "second")
}

func TestReadAllEndsOnAPurgedPartition(t *testing.T) {
	brokers, topic := kafkatest.Brokers(t), kafkatest.Name("purged")
	kafkatest.CreateTopic(t, brokers, topic, 2)
	kafkatest.ProduceToPartitions(t, brokers,
		&kgo.Record{Topic: topic, Partition: 0, Value: []byte("purged")},
		&kgo.Record{Topic: topic, Partition: 1, Value: []byte("kept")})
	var before kadm.Offsets
	before.AddOffset(topic, 0, 1, -1)
	_, err := kadm.NewClient(kafkatest.Client(t, brokers)).DeleteRecords(t.Context(), before)
	must(t, err)
	wantValues(t, kafkatest.ReadAll(t, brokers, topic), "kept")
}

func TestRealBrokerCompactsPromptly(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("kfake compacts only on request")
	}
	brokers, topic := kafkatest.Brokers(t), kafkatest.Name("compacted")
	kafkatest.CreateTopic(t, brokers, topic, 1, "cleanup.policy=compact", "segment.ms=50", "min.cleanable.dirty.ratio=0")
	kafkatest.Produce(t, brokers, kafkatest.Record(topic, "key", "old"), kafkatest.Record(topic, "key", "new"))
	kafkatest.Eventually(t, "the old value to be compacted away", func() bool {
		kafkatest.Produce(t, brokers, kafkatest.Record(topic, "filler", "rolls the segment"))
		return string(kafkatest.ReadCount(t, brokers, topic, 1)[0].Value) == "new"
	})
}
