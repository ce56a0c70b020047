package kafkatest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// EndHanging writes the marker of the transaction that is open in a partition from an offset, and reports whether one was.
func EndHanging(t testing.TB, admin *kadm.Client, topic string, partition int32, offset int64, commit kgo.TransactionEndTry) bool {
	t.Helper()
	where := kadm.TopicsSet{topic: {partition: {}}}
	described, err := admin.DescribeProducers(t.Context(), where)
	if err != nil {
		t.Fatalf("describe the producers of %s partition %d: %v", topic, partition, err)
	}
	for _, producer := range described.SortedProducers() {
		if producer.CurrentTxnStartOffset != offset {
			continue
		}
		written, err := admin.WriteTxnMarkers(t.Context(), kadm.TxnMarkers{
			ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, CoordinatorEpoch: max(producer.CoordinatorEpoch, 0),
			Commit: bool(commit), Topics: where,
		})
		if err == nil {
			err = written[producer.ProducerID].Topics[topic].Partitions[partition].Err
		}
		if err != nil {
			t.Fatalf("write a marker to %s partition %d: %v", topic, partition, err)
		}
		return true
	}
	return false
}
