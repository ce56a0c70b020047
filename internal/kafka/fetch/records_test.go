package fetch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

const firstOffset, firstTime = 1000, 1 << 40

// randomRecords returns records with gaps between their offsets, and the body of their batch as the client encodes it.
func randomRecords(random *rand.Rand, count int) (records []record.Raw, body []byte) {
	data := func() []byte {
		if size := []int{-1, 0, 1, 63, 64, 100, 100, 9000}[random.IntN(8)]; size >= 0 {
			return bytes.Repeat([]byte{byte(random.Int())}, size)
		}
		return nil
	}
	var offsetDelta int32
	for range count {
		offsetDelta += 1 + random.Int32N(40)
		r := kmsg.Record{
			OffsetDelta: offsetDelta, TimestampDelta64: (random.Int64N(1<<40) - 1<<39) >> random.IntN(40), Key: data(), Value: data(),
		}
		raw := record.Raw{Key: r.Key, Value: r.Value, Time: firstTime + r.TimestampDelta64, Offset: firstOffset + int64(offsetDelta)}
		for range random.IntN(5) - 2 {
			h := serde.Header{Key: "name", Value: data()}
			r.Headers = append(r.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
			raw.Headers = append(raw.Headers, h)
		}
		fields := r.AppendTo(nil)[1:] // Less its length, which is zero.
		body = append(binary.AppendVarint(body, int64(len(fields))), fields...)
		records = append(records, raw)
	}
	return records, body
}

func decoderIn(body []byte, count int, position int64) *decoder {
	batch := kmsg.RecordBatch{FirstOffset: firstOffset, FirstTimestamp: firstTime}
	return &decoder{batch: batch, unread: body, left: int32(count), position: position}
}

func TestRecordsAreReadAsTheClientWritesThemFromAnyPosition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	all, body := randomRecords(random, 2*maxRecords+10)
	sameBytes := cmp.Comparer(func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) })
	for _, skipped := range []int{0, maxRecords + 7, len(all) - 1} {
		want := all[skipped:]
		for d := decoderIn(body, len(all), want[0].Offset); d.left > 0; d.recycle() {
			if err := d.readRecords(); err != nil {
				t.Fatal(err)
			}
			count := min(len(want), maxRecords)
			if diff := cmp.Diff(want[:count], d.records, sameBytes); diff != "" {
				t.Fatalf("past %d records; -want +got:\n%s", skipped, diff)
			}
			want = want[count:]
		}
		if len(want) > 0 {
			t.Errorf("past %d records, %d are missing", skipped, len(want))
		}
	}
}

func TestARecordThatIsCutShortIsAnError(t *testing.T) {
	whole := kmsg.Record{
		TimestampDelta64: 1 << 30, OffsetDelta: 300, Key: []byte("key"), Value: make([]byte, 70),
		Headers: []kmsg.Header{{Key: "name", Value: []byte("value")}},
	}
	fields := whole.AppendTo(nil)[1:]
	for size := range len(fields) {
		for _, claimed := range []int{size, len(fields), -1} {
			body := slices.Concat(binary.AppendVarint(nil, int64(claimed)), fields[:size])
			if err := decoderIn(body, 1, 0).readRecords(); !errors.Is(err, errCutShort) {
				t.Errorf("with %d bytes that claim to be %d, got %v", size, claimed, err)
			}
		}
	}
}

func TestAFetchEndsJustPastWholeBatchesOfTheKnownSize(t *testing.T) {
	for _, need := range []int{100, 300 << 10, 550 << 10, usualFetch, 5 << 20} {
		size := sizeToAsk(usualFetch, need)
		if size < need || size < usualFetch/2 || size > max(usualFetch, need+lengthEnd) || size%need > size/30 {
			t.Errorf("for batches of %d bytes, a fetch asks for %d", need, size)
		}
	}
}
