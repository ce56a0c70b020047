package idle_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/test/apptest"
)

// twoPartitions is an inner join of two topics, with no input yet.
func twoPartitions() *story {
	return &story{orders: "orders", payments: "payments", out: "sales", partitions: 2}
}

// idFor returns the nth id that the join's task in a partition gets.
func idFor(partition int32, nth int) string {
	for id := 0; ; id++ {
		if text := fmt.Sprint(id); record.Partition([]byte(text), 2) == partition {
			nth--
			if nth < 0 {
				return text
			}
		}
	}
}

func (st *stage) sell(s *story, partition int32, id string, second int) {
	st.send(s.orders, partition, "order "+id+" 0", second)
	st.send(s.payments, partition, "payment "+id+" 0", second)
}

func (st *stage) results(s *story) map[string]int64 {
	got := map[string]int64{}
	for partition := range s.partitions {
		for _, r := range st.logs[record.TopicPartition{Topic: s.out, Partition: partition}] {
			got[string(r.Key)] += int64(binary.BigEndian.Uint64(r.Value))
		}
	}
	return got
}

func TestAnIdleTaskThatIsCutOffDuringACommitStillHoldsTime(t *testing.T) {
	s := twoPartitions()
	st := newStage(t, s)
	st.run(3)
	cutOff := st.readers(s.orders)[1]
	st.run(1, cutOff)
	cutOff.fetch()
	cutOff.seal() // The commit hangs.
	st.run(1, cutOff)
	cutOff.fetch() // The last that it hears of its input.

	st.send(s.orders, 1, "order 1 0", 10)
	st.send(s.payments, 0, "payment 1 0", 10)
	st.sell(s, 0, "2", 600)
	st.run(5, cutOff)
	cutOff.land()
	cutOff.work(0)
	st.run(5, cutOff)

	st.run(5)
	apptest.Equal(t, st.results(s), map[string]int64{"0 00:00": 1})
}

func TestPastIdlenessInABacklogDoesNotLetTimePassTheRecordsAfterIt(t *testing.T) {
	s := twoPartitions()
	st := newStage(t, s)
	behind := st.readers("-left-repartition")[0]
	st.send(s.orders, 0, "order "+idFor(0, 0)+" 0", 10)
	st.run(5)

	st.run(5, behind)
	st.send(s.payments, 0, "payment "+idFor(0, 0)+" 0", 11)
	st.run(1, behind)
	st.sell(s, 0, idFor(1, 0), 600)
	st.run(5, behind)
	// It catches up slowly, so that commits come between the watermarks and the payment.
	for behind.fetch(); behind.work(1) > 0; {
		for _, window := range st.readers("sales-repartition") {
			window.fetch()
			window.work(1000)
		}
	}

	st.run(5)
	apptest.Equal(t, st.results(s), map[string]int64{"0 00:00": 1})
}
