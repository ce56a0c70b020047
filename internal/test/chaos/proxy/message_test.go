package proxy

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func frameOf(r kmsg.Request, version int16) []byte {
	r.SetVersion(version)
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("client")).AppendRequest(nil, r, 7)
}

func TestTheTransactionalIDIsFoundInEveryVersion(t *testing.T) {
	const id = "worker-1"
	for _, c := range []struct {
		request     kmsg.Request
		first, last int16
	}{
		{&kmsg.ProduceRequest{TransactionID: new(id)}, 3, 13},
		{&kmsg.AddPartitionsToTxnRequest{TransactionalID: id}, 0, 3}, // Later versions are for brokers.
		{&kmsg.AddOffsetsToTxnRequest{TransactionalID: id}, 0, 4},
		{&kmsg.TxnOffsetCommitRequest{TransactionalID: id}, 0, 5},
		{&kmsg.EndTxnRequest{TransactionalID: id}, 0, 5},
	} {
		for version := c.first; version <= c.last; version++ {
			if got := parseRequest(frameOf(c.request, version)); got.transaction != id || got.correlationID != 7 {
				t.Errorf("%T version %d: got %+v", c.request, version, got)
			}
		}
	}
}

func TestOnlyOneBatchIsDamaged(t *testing.T) {
	produce := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{
		Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("batch0")}, {Partition: 1, Records: []byte("batch0")}},
	}}}
	held := &Held{frame: frameOf(produce, 11)}
	if !held.DamageBatch(rand.New(rand.NewPCG(1, 1))) {
		t.Fatal("no batch was found")
	}
	if bytes.Count(held.frame, []byte("batch0")) != 1 || bytes.Count(held.frame, []byte("batch1")) != 1 {
		t.Errorf("got %q", held.frame)
	}
}

func TestAQuotaThrottlesByTheRequestsSize(t *testing.T) {
	r := &relay{link: new(Network).NewLink()}
	r.link.Quota.Store(1000)
	asked := request{key: kmsg.Produce, version: 11, correlationID: 7, bytes: 250}
	frame := r.throttle(asked, asked.frameReply(asked.emptyReply()))
	got, _ := asked.parseReply(frame).(*kmsg.ProduceResponse)
	if got == nil || got.ThrottleMillis != 250 || correlationID(frame) != 7 || r.link.Throttled.Load() != 1 {
		t.Errorf("got %+v, and %d replies were counted", got, r.link.Throttled.Load())
	}
}
