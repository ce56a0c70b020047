package fetch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// A cursor that opens or empties must wait for the request in flight, so brokers
// hold one only briefly, and more briefly if a full cursor was left out of it.
const (
	longWaitMillis  = 100
	shortWaitMillis = 10

	// The sizes asked of the partitions are what bound a response. When this limit
	// cuts one short, kfake leaves out its aborted transactions.
	largestResponse = 50 << 20
)

// fetchFrom serves the cursors that one broker leads, a request at a time.
func (f *Fetcher) fetchFrom(broker int32, work wake.Signal) {
	var backoff cluster.Backoff
	for f.ctx.Err() == nil {
		request, cursors := f.plan(broker)
		if len(cursors) == 0 {
			work.Wait(f.ctx)
			continue
		}
		askedAt := time.Now().UnixMilli()
		response, err := request.RequestWith(f.ctx, f.cluster.Client.Broker(int(broker)))
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		err = f.deliver(cursors, response, err, askedAt)
		if err == nil {
			backoff = cluster.Backoff{}
		} else {
			_ = backoff.Wait(f.ctx, f.cluster.Logger, fmt.Sprintf("fetch from broker %d", broker), err)
		}
	}
}

func (f *Fetcher) plan(broker int32) (*kmsg.FetchRequest, []*Cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID = -1
	request.SessionEpoch = -1
	request.IsolationLevel = 1
	request.MinBytes = 1
	request.MaxBytes = largestResponse
	request.MaxWaitMillis = longWaitMillis
	var cursors []*Cursor
	for c := range f.cursors {
		switch {
		case c.leader != broker || c.err != nil:
		case !f.hasRoom(c):
			request.MaxWaitMillis = shortWaitMillis
		default:
			cursors = append(cursors, c)
		}
	}
	slices.SortFunc(cursors, func(a, b *Cursor) int { return cmp.Compare(a.served, b.served) })
	room := len(f.cursors) * f.fetchSize()
	// Two cursors may be on one partition, as a global table and a stream are, and then they take turns.
	asked := make(map[record.TopicPartition]bool, len(cursors))
	for _, c := range cursors {
		if c.observed.End < 0 {
			request.MaxWaitMillis = 0 // A task waits to hear even that there is nothing.
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition = c.Partition
		p.FetchOffset = c.next
		p.CurrentLeaderEpoch = c.leaderEpoch
		p.PartitionMaxBytes = int32(min(max(f.fetchSize(), c.need), largestResponse))
		c.inFlight = room > 0 && !asked[c.TopicPartition]
		if c.inFlight {
			asked[c.TopicPartition] = true
			addPartition(request, c, p)
			room -= int(p.PartitionMaxBytes)
		} else {
			request.MaxWaitMillis = min(request.MaxWaitMillis, shortWaitMillis)
		}
	}
	return request, slices.DeleteFunc(cursors, func(c *Cursor) bool { return !c.inFlight })
}

func addPartition(request *kmsg.FetchRequest, c *Cursor, p kmsg.FetchRequestTopicPartition) {
	i := slices.IndexFunc(request.Topics, func(t kmsg.FetchRequestTopic) bool { return t.Topic == c.Topic })
	if i < 0 {
		i = len(request.Topics)
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.Topic, TopicID: c.id})
	}
	request.Topics[i].Partitions = append(request.Topics[i].Partitions, p)
}

type place struct {
	name      string
	id        cluster.TopicID
	partition int32
}

// deliver hands out a response. It returns an error if any cursor must try again.
func (f *Fetcher) deliver(cursors []*Cursor, response *kmsg.FetchResponse, requestErr error, askedAt int64) (failure error) {
	answers := map[place]*kmsg.FetchResponseTopicPartition{}
	if requestErr == nil {
		answers = sortAnswers(response)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range cursors {
		answer := cmp.Or(answers[place{id: c.id, partition: c.Partition}], answers[place{name: c.Topic, partition: c.Partition}])
		err := requestErr
		if answer != nil {
			err = kerr.ErrorForCode(answer.ErrorCode)
		}
		switch {
		case c.closed:
		case errors.Is(err, kerr.OffsetOutOfRange):
			c.err = &OutOfRangeError{TopicPartition: c.TopicPartition, Offset: c.next}
			c.wake()
		case err != nil:
			c.leader = noLeader
			c.failIfPermanent(err)
			if c.err == nil { // Only a retry is worth the others' wait.
				failure = err
			}
			f.lost.Raise()
		case answer != nil:
			f.accept(c, answer, askedAt)
		}
	}
	return failure
}

func sortAnswers(response *kmsg.FetchResponse) map[place]*kmsg.FetchResponseTopicPartition {
	answers := map[place]*kmsg.FetchResponseTopicPartition{}
	var filled []*kmsg.FetchResponseTopicPartition
	for _, t := range response.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			answers[place{name: t.Topic, id: t.TopicID, partition: p.Partition}] = p
			if len(p.RecordBatches) > 0 {
				filled = append(filled, p)
			}
		}
	}
	// Otherwise one slow partition would keep the whole response in memory.
	for i := 0; len(filled) > 1 && i < len(filled); i++ {
		filled[i].RecordBatches = bytes.Clone(filled[i].RecordBatches)
	}
	return answers
}

func (f *Fetcher) accept(c *Cursor, answer *kmsg.FetchResponseTopicPartition, askedAt int64) {
	length, next, need, err := wholeBatches(answer.RecordBatches)
	if err != nil {
		c.err = fmt.Errorf("%s is damaged: %w: check the broker's disk", c.TopicPartition, err)
	}
	news := err != nil || c.observed.End != answer.LastStableOffset
	c.observed = Observation{End: answer.LastStableOffset, HighWatermark: answer.HighWatermark, At: askedAt}
	c.need = need
	if next > c.next {
		c.queue = append(c.queue, newSegment(answer.RecordBatches[:length], answer.AbortedTransactions))
		c.held += length
		c.next = next
		news = true
	} else if c.next < answer.LastStableOffset && length == 0 {
		c.served = 0 // It was crowded out, and the first in a request never is.
		return
	}
	f.served++
	c.served = f.served
	if news {
		c.wake()
	}
}
