package fetch

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func describe(offset, time int64, key, value []byte, headers any) string {
	return fmt.Sprintf("%d at %d: %#v %#v %q", offset, time, key, value, headers)
}

func describeRaw(r *record.Raw) string { return describe(r.Offset, r.Time, r.Key, r.Value, r.Headers) }

// interleave writes one partition from plain and transactional producers with
// every codec, and returns the records that were not aborted.
func interleave(t *testing.T, brokers []string, topic string, random *rand.Rand) (kept []*kgo.Record) {
	type producer struct {
		*kgo.Client
		open []*kgo.Record
	}
	var producers []*producer
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		options := []kgo.Opt{kgo.ProducerBatchCompression(codec), kgo.ManualFlushing()}
		if i > 0 {
			options = append(options, kgo.TransactionalID(kafkatest.Name("writer")))
		}
		producers = append(producers, &producer{Client: kafkatest.Client(t, brokers, options...)})
	}
	blob := func() []byte {
		return [][]byte{nil, {}, bytes.Repeat([]byte{byte(random.IntN(256))}, random.IntN(200))}[min(random.IntN(8), 2)]
	}
	end := func(p *producer, commit bool) {
		if p != producers[0] {
			must(t, p.EndTransaction(t.Context(), kgo.TransactionEndTry(commit)))
		}
		if commit || p == producers[0] {
			kept = append(kept, p.open...)
		}
		p.open = nil
	}
	for range 80 {
		p := producers[random.IntN(len(producers))]
		if len(p.open) == 0 && p != producers[0] {
			must(t, p.BeginTransaction())
		}
		var written kgo.FirstErrPromise
		for range 1 + random.IntN(1+random.IntN(2*maxRecords)) {
			r := &kgo.Record{Topic: topic, Key: blob(), Value: blob(), Timestamp: time.Now().
				Add(-time.Duration(random.IntN(5000)) * time.Millisecond)}
			for range random.IntN(3) {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: "h", Value: blob()})
			}
			p.Produce(t.Context(), r, written.Promise())
			p.open = append(p.open, r)
		}
		must(t, p.Flush(t.Context()), written.Err())
		if random.IntN(2) == 0 {
			end(p, random.IntN(2) == 0)
		}
	}
	for _, p := range producers {
		end(p, true)
	}
	slices.SortFunc(kept, func(a, b *kgo.Record) int { return int(a.Offset - b.Offset) })
	return kept
}

func TestReadsExactlyTheCommittedRecordsFromAnyOffset(t *testing.T) {
	brokers, topic, random := kafkatest.Brokers(t), kafkatest.Name("mixed"), rand.New(rand.NewPCG(7, 8))
	kafkatest.CreateTopic(t, brokers, topic, 1)
	kept := interleave(t, brokers, topic, random)
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Timeout)
	defer cancel()
	c, err := cluster.Connect(ctx, []kgo.Opt{kgo.SeedBrokers(brokers...)}, kafkatest.Timeout, zap.NewNop())
	must(t, err)
	defer c.Close()
	topics, err := c.Topics(ctx, []string{topic})
	must(t, err)
	end := kept[len(kept)-1].Offset + 1
	// The small budget cuts transactions and batches across fetches.
	for _, budget := range []int{4 << 10, 16 << 20} {
		fetcher := New(c, budget)
		defer fetcher.Close()
		idle := fetcher.Open(topics[topic], 0, 0, func() {}) // A second cursor on the partition, never read.
		for _, from := range []int64{0, random.Int64N(end), random.Int64N(end)} {
			var got, want []string
			must(t, fetcher.Read(ctx, topics[topic], 0, from, end, func(r *record.Raw) error {
				got = append(got, describeRaw(r))
				return nil
			}))
			for _, r := range kept {
				if r.Offset >= from {
					want = append(want, describe(r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("from %d on a budget of %d: -want +got\n%.2000s", from, budget, cmp.Diff(want, got))
			}
		}
		fetcher.mu.Lock()
		held := idle.held
		fetcher.mu.Unlock()
		if held == 0 || held > budget+256<<10 {
			t.Errorf("the unread cursor holds %d bytes on a budget of %d", held, budget)
		}
	}
}

// batch encodes records at the given offsets, as compaction leaves them.
func batch(first, last int64, offsets ...int64) []byte {
	b := kmsg.RecordBatch{
		FirstOffset:     first,
		Magic:           2,
		LastOffsetDelta: int32(last - first),
		NumRecords:      int32(len(offsets)),
		ProducerID:      -1,
	}
	for _, offset := range offsets {
		r := kmsg.Record{OffsetDelta: int32(offset - first), Key: []byte("k")}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	b.Length = int32(len(b.AppendTo(nil)) - lengthEnd)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func legacyMessage(offset int64) []byte {
	m := kmsg.MessageV1{Offset: offset, Magic: 1, Key: []byte("k")}
	m.MessageSize = int32(len(m.AppendTo(nil)) - lengthEnd)
	m.CRC = int32(crc32.ChecksumIEEE(m.AppendTo(nil)[magicAt:]))
	return m.AppendTo(nil)
}

func decodeAll(data []byte) (offsets []int64, position int64, err error) {
	d, s := newDecoder(), newSegment(data, nil)
	for err == nil && !d.finished(s) {
		d.recycle()
		err = d.read(s)
		for _, r := range d.records {
			offsets = append(offsets, r.Offset)
		}
	}
	return offsets, d.position, err
}

func TestPositionPassesCompactedGapsAndOldFormats(t *testing.T) {
	whole, cut := slices.Concat(legacyMessage(0), batch(3, 9, 4, 6), batch(20, 29)), batch(30, 30, 30)
	length, next, need, err := wholeBatches(slices.Concat(whole, cut[:20]), func(record.LeaderEpoch, int64) {})
	if length != len(whole) || next != 30 || need != len(cut) || err != nil {
		t.Fatalf("wholeBatches = %d, %d, %d, %v", length, next, need, err)
	}
	offsets, position, err := decodeAll(whole)
	if !slices.Equal(offsets, []int64{0, 4, 6}) || position != 30 || err != nil {
		t.Fatalf("read %v up to %d: %v", offsets, position, err)
	}
}

func TestDamagedBatchesAreErrors(t *testing.T) {
	flipped := batch(0, 1, 0, 1)
	flipped[len(flipped)-3] ^= 1
	if _, _, err := decodeAll(flipped); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("a flipped bit gave %v", err)
	}
	short := batch(0, 0, 0)
	binary.BigEndian.PutUint32(short[lengthAt:], 10)
	if _, _, _, err := wholeBatches(short, func(record.LeaderEpoch, int64) {}); err == nil {
		t.Error("a batch shorter than its header passed")
	}
}
