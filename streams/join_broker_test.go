package streams_test

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// joinSend writes records to a topic on the broker.
func joinSend(s *apptest.Site, topic string, records ...text) {
	s.T.Helper()
	var raw []*kgo.Record
	for _, r := range records {
		record := kafkatest.Record(topic, r.Key, r.Value)
		record.Timestamp = r.Time
		if r.NullValue {
			record.Value = nil
		}
		raw = append(raw, record)
	}
	kafkatest.Produce(s.T, s.Brokers, raw...)
}

// joinTopic creates a topic that keeps records of any age.
func joinTopic(s *apptest.Site, name string, partitions int32) string {
	return s.Topic(name, partitions, "retention.ms=-1")
}

// joinRead waits for so many results, and returns them as "key=value".
func joinRead(s *apptest.Site, topic string, count int) (results []string) {
	s.T.Helper()
	for _, r := range kafkatest.ReadCount(s.T, s.Brokers, topic, count) {
		results = append(results, fmt.Sprintf("%s=%s", r.Key, r.Value))
	}
	return results
}

// joinBacklog returns records, dated 1 ms, that take many fetches to read.
func joinBacklog() (records []text) {
	noise := make([]byte, 100<<10)
	for range 120 {
		rand.Read(noise)
		records = append(records, joinRecord("filler", string(noise), 1))
	}
	return records
}

func TestBrokerJoinWaitsForATableThatLagsButNotForAnEmptyOne(t *testing.T) {
	s := apptest.NewSite(t, 1)
	orders, tiers, empty, out := joinTopic(s, "orders", 1), joinTopic(s, "tiers", 1), joinTopic(s, "empty", 1), joinTopic(s, "joined", 1)
	joinSend(s, tiers, append(joinBacklog(), joinRecord("k", "gold", 10), joinRecord("k", "silver", 30))...)
	joinSend(s, orders, joinRecord("k", "order", 20))
	b := streams.NewBuilder()
	b.Stream(textTopic(orders)).
		LeftJoinTable("tier", b.Table("tiers", textTopic(tiers)), joinMaybe).
		LeftJoinTable("nothing", b.Table("empty", textTopic(empty)), joinMaybe).
		To(textTopic(out))
	s.Start(build(t, b))
	equal(t, joinRead(s, out, 1), []string{"k=order+gold+-"})
}

func TestBrokerGlobalTableRestoreSkipsWhatTheLiveRunSkipped(t *testing.T) {
	s := apptest.NewSite(t, 1)
	rows := joinTopic(s, "rows", 3)
	b := streams.NewBuilder(streams.OnDecodeError(streams.Skip()))
	global := b.GlobalTable("rows", countTopic(rows))
	b.Stream(textTopic(s.In)).
		LeftJoinGlobal(global, joinOwnKey, func(_ string, n streams.Optional[int64]) string { return fmt.Sprint(n.Or(-1)) }).
		To(textTopic(s.Out))
	topology := build(t, b)
	joinSend(s, rows, joinRecord("k", "\x00\x00\x00\x00\x00\x00\x00\x01", 1))
	first := s.Start(topology)
	first.Runs(1)
	joinSend(s, rows, joinRecord("k", "not a number", 2))
	first.Until("the bad record to be skipped", func() bool { return len(first.Status().Counts.Dropped) > 0 })
	s.Send("k")
	equal(t, joinRead(s, s.Out, 1), []string{"k=1"})
	first.Stop()

	s.Send("k")
	s.Start(topology)
	equal(t, joinRead(s, s.Out, 2), []string{"k=1", "k=1"})
}

func TestBrokerForeignJoinMatchesAModelAcrossTheLossOfADisk(t *testing.T) {
	s := apptest.NewSite(t, 2)
	topics, out := map[bool]string{false: joinTopic(s, "left", 3), true: joinTopic(s, "right", 2)}, joinTopic(s, "joined", 1)
	b := streams.NewBuilder()
	b.Table("l", textTopic(topics[false])).
		LeftJoinForeign("j", b.Table("r", textTopic(topics[true])), tableReference, joinMaybe).
		ToStream().To(textTopic(out))
	topology, sides := build(t, b), map[bool]tableRows{false: {}, true: {}}
	for round, inputs := range slices.Collect(slices.Chunk(tableInputs(1, 200), 100)) {
		inputs = append(inputs, joinInput{false, joinRecord("y", "z", 1)}, joinInput{true, joinRecord("z", fmt.Sprint("round", round), 1)})
		batches := map[bool][]text{}
		for _, in := range inputs {
			// The second round changes only right rows, so it needs the restored subscriptions.
			if round == 0 || in.right {
				batches[in.right] = append(batches[in.right], in.text)
				tableApply(sides[in.right], in.text)
			}
		}
		for right, batch := range batches {
			joinSend(s, topics[right], batch...)
		}
		in := s.Start(topology)
		in.Runs(5)
		s.Drained(in, topics[false], topics[true], s.ID+"-j-subscription-registration-topic", s.ID+"-j-subscription-response-topic")
		in.Stop()
		got := tableRows{}
		for _, r := range kafkatest.ReadAll(t, s.Brokers, out) {
			tableApply(got, text{Key: string(r.Key), Value: string(r.Value), NullValue: r.Value == nil})
		}
		equal(t, got, modelForeign(sides[false], sides[true], true))
		equal(t, got["y"], fmt.Sprint("z+round", round))
	}
}

func TestBrokerJoinReadsAPatternAndKeepsDuplicatesAcrossTheLossOfADisk(t *testing.T) {
	s := apptest.NewSite(t, 2)
	east, payments, out := joinTopic(s, "orders-east", 2), joinTopic(s, "payments", 2), joinTopic(s, "joined", 1)
	orders := streams.NewTopicPattern(regexp.QuoteMeta(s.ID)+`\.orders-.*`, serde.String(), serde.String())
	b := streams.NewBuilder()
	b.Stream(orders).LeftJoin("j", b.Stream(textTopic(payments)), joinTenMillis, joinMaybe).To(textTopic(out))
	topology := build(t, b)
	joinSend(s, east, joinRecord("k", "A", 100), joinRecord("m", "unpaid", 100))
	first := s.Start(topology)
	first.Runs(2)
	joinSend(s, joinTopic(s, "orders-west", 2), joinRecord("k", "B", 100))
	first.Until("the new topic's record", func() bool { return first.Status().Counts.Processed == 3 })
	first.Stop()

	joinSend(s, east, joinRecord("k", "C", 100))
	joinSend(s, payments, joinRecord("k", "X", 101), joinRecord("m", "too late", 500))
	s.Start(topology)
	equal(t, slices.Sorted(slices.Values(joinRead(s, out, 4))), []string{"k=A+X", "k=B+X", "k=C+X", "m=unpaid+-"})
}
