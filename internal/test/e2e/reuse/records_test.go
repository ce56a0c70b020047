package reuse

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func binary(name string) streams.Topic[[]byte, []byte] {
	return streams.NewTopic(name, serde.Bytes(), serde.Bytes())
}

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

// awkwardBytes is null, empty, or of a size at which a length takes one, two or three bytes, or a record leaves its block.
func awkwardBytes(random *rand.Rand) []byte {
	if random.IntN(5) == 0 {
		return nil
	}
	if random.IntN(60) == 0 {
		return letters(random, []int{8191, 8192, 33_000}[random.IntN(3)])
	}
	return letters(random, []int{0, 1, 63, 64, 300}[random.IntN(5)])
}

// sendAwkwardRecords writes a transaction in each codec, each after one that is aborted, and returns the committed records.
func sendAwkwardRecords(s *apptest.Site) (committed []*kgo.Record) {
	random := rand.New(rand.NewPCG(1, 2))
	ctx, now := s.T.Context(), time.Now().UnixMilli()
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		client := kafkatest.Client(s.T, s.Brokers, kgo.TransactionalID(kafkatest.Name("input")), kgo.ProducerBatchCompression(codec))
		for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
			records := make([]*kgo.Record, 20)
			if end == kgo.TryCommit {
				records = make([]*kgo.Record, 600) // More than one read of a batch.
			}
			for i := range records {
				r := &kgo.Record{Topic: s.In, Key: awkwardBytes(random), Value: awkwardBytes(random)}
				r.Timestamp = time.UnixMilli(now - random.Int64N(1<<26)) // Within a day, or retention would delete it.
				for range random.IntN(3) {
					r.Headers = append(r.Headers, kgo.RecordHeader{Key: "name"[:random.IntN(5)], Value: awkwardBytes(random)})
				}
				records[i] = r
			}
			apptest.Must(s.T, client.BeginTransaction(), client.ProduceSync(ctx, records...).FirstErr(), client.EndTransaction(ctx, end))
			if end == kgo.TryCommit {
				committed = append(committed, records...)
			}
		}
	}
	return committed
}

// describe tells null from empty.
func describe(records []*kgo.Record) (all []string) {
	for _, r := range records {
		line := fmt.Sprintf("%d %t %s %t %s", r.Timestamp.UnixMilli(), r.Key == nil, r.Key, r.Value == nil, r.Value)
		for _, h := range r.Headers {
			line += fmt.Sprintf(" [%s %t %s]", h.Key, h.Value == nil, h.Value)
		}
		all = append(all, line)
	}
	return all
}

// stamper adds a header to each record, as a tracing hook does.
type stamper struct{}

var stamp = kgo.RecordHeader{Key: "stamp", Value: []byte("once")}

func (stamper) OnProduceRecordBuffered(r *kgo.Record) { r.Headers = append(r.Headers, stamp) }

func TestACopyKeepsEveryByteThroughAHookAndAFailedCommit(t *testing.T) {
	s := apptest.NewSite(t, 1)
	topology := build(s, func(b *streams.Builder) { b.Stream(text(s.In)).To(text(s.Out)) })
	in := s.StartTapped(topology, streams.TransactionTimeout(2*time.Second), streams.ClientOptions(kgo.WithHooks(stamper{})))
	in.Runs(1)
	in.Tap.On(kafkatest.LoseReply, kmsg.Produce)
	want := sendAwkwardRecords(s)
	in.Until("a commit to fail", func() bool { return in.Logged("a commit failed") })
	in.Tap.Rule(nil)

	got := kafkatest.ReadCount(t, s.Brokers, s.Out, len(want))
	for _, r := range want {
		r.Headers = append(r.Headers, stamp)
	}
	apptest.Equal(t, describe(got), describe(want))
}

func TestKeptRecordsStayWholeAndFailedOnesLeaveOnlyADeadLetter(t *testing.T) {
	s := apptest.NewSite(t, 1)
	dead := s.Topic("dead", 1)
	fails := func(at time.Time) bool { return at.UnixMilli()%3 == 0 }
	var mu sync.Mutex
	var kept []*kgo.Record
	topology := build(s, func(b *streams.Builder) {
		records := b.Stream(binary(s.In))
		records.To(binary(s.Out)) // A failure must take this back.
		records.ForEachRecord(func(_ context.Context, r streams.Record[[]byte, []byte]) error {
			if fails(r.Time) {
				return errors.New("refused")
			}
			seen := &kgo.Record{Key: r.Key, Value: r.Value, Timestamp: r.Time}
			for _, h := range r.Headers {
				seen.Headers = append(seen.Headers, kgo.RecordHeader(h))
			}
			mu.Lock()
			defer mu.Unlock()
			kept = append(kept, seen)
			return nil
		})
	}, streams.OnProcessError(streams.DeadLetter(dead)))
	sent := sendAwkwardRecords(s)
	passed := slices.DeleteFunc(slices.Clone(sent), func(r *kgo.Record) bool { return fails(r.Timestamp) })
	failed := slices.DeleteFunc(sent, func(r *kgo.Record) bool { return !fails(r.Timestamp) })
	in := s.Start(topology)
	s.Drained(in, s.In)
	in.Stop()

	apptest.Equal(t, describe(kafkatest.ReadAll(t, s.Brokers, s.Out)), describe(passed))
	apptest.Equal(t, describe(kept), describe(passed))
	diverted := kafkatest.ReadAll(t, s.Brokers, dead)
	for i, letter := range diverted[:min(len(diverted), len(failed))] {
		letter.Headers = letter.Headers[:len(failed[i].Headers)] // The rest say what went wrong.
		letter.Timestamp = failed[i].Timestamp
	}
	apptest.Equal(t, describe(diverted), describe(failed))
}
