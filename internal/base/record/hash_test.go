package record

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestKeysGoWhereKafkasProducersPutThem(t *testing.T) {
	producer := kgo.StickyKeyPartitioner(nil).ForTopic("")
	rapid.Check(t, func(t *rapid.T) {
		key := append([]byte{}, rapid.SliceOfN(rapid.Byte(), 0, 40).Draw(t, "key")...)
		count := rapid.Int32Range(1, 100_000).Draw(t, "partitions")
		want := producer.Partition(&kgo.Record{Key: key}, int(count))
		if got := Partition(key, count); int(got) != want {
			t.Fatalf("partition %d, want %d", got, want)
		}
	})
}
