package txn

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

func TestRecordsComeBackAsTheyWereAdded(t *testing.T) {
	type placed struct {
		Topic     string
		Partition int32
		record.Raw
	}
	random, records := rand.New(rand.NewPCG(1, 1)), Records{Spare: &sync.Pool{}}
	data := func() []byte {
		if size := []int{-1, 0, 1, 100, 100, 5000, blockSize - 128, blockSize}[random.IntN(8)]; size >= 0 {
			return bytes.Repeat([]byte{byte(random.Int())}, size)
		}
		return nil
	}
	for range 5 {
		var want, got []placed
		for range 40 {
			p := placed{
				fmt.Sprint(random.IntN(3)), random.Int32(), record.Raw{Key: data(), Value: data(), Time: random.Int64N(2) * record.MaxTime},
			}
			for range random.IntN(3) {
				p.Headers = append(p.Headers, serde.Header{Key: string(data()), Value: data()})
			}
			want = append(want, p)
			records.Add(p.Topic, p.Partition, &p.Raw)
		}
		var r kgo.Record
		for _, next := range records.all {
			next.unpack(records.topicOf(next), &r)
			p := placed{r.Topic, r.Partition, record.Raw{Key: r.Key, Value: r.Value, Time: r.Timestamp.UnixMilli()}}
			for _, h := range r.Headers {
				p.Headers = append(p.Headers, serde.Header(h))
			}
			got = append(got, p)
		}
		sameBytes := cmp.Comparer(func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) })
		if diff := cmp.Diff(want, got, sameBytes); diff != "" || records.Len() != len(want) {
			t.Fatalf("%d records; -want +got:\n%s", records.Len(), diff)
		}
		records.Reset()
	}
}
