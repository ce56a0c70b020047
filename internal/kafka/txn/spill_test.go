package txn

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
)

func valuesOf(r *Records) (values []string) {
	var rec kgo.Record
	for _, next := range r.all {
		next.unpack(r.topicOf(next), &rec)
		values = append(values, string(rec.Value))
	}
	return values
}

func TestRecordsKeepTheirOrderThroughSpillsAndDrops(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	records := Records{Spare: &sync.Pool{}}
	for range 10 {
		var want []string
		for i := range 300 {
			switch random.IntN(20) {
			case 0:
				if err := records.Spill(dir); err != nil || records.InMemory() != 0 {
					t.Fatalf("%d bytes are in memory after a spill: %v", records.InMemory(), err)
				}
			case 1:
				count := random.IntN(min(len(want), 30) + 1)
				records.DropLast(count)
				want = want[:len(want)-count]
			default:
				value := strconv.Itoa(i) + strings.Repeat(".", []int{0, 3000, blockSize}[random.IntN(3)])
				records.Add("topic", 0, &record.Raw{Value: []byte(value)})
				want = append(want, value)
			}
		}
		if got := valuesOf(&records); !slices.Equal(got, want) || records.Len() != len(want) || records.Err() != nil {
			t.Fatalf("got %d records of %d, want %d: %v", len(got), records.Len(), len(want), records.Err())
		}
		records.Reset()
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestRecordsThatCannotSpillStayInMemory(t *testing.T) {
	records := Records{Spare: &sync.Pool{}}
	records.Add("topic", 0, &record.Raw{Value: []byte("kept")})
	err := records.Spill(filepath.Join(t.TempDir(), "missing"))
	if got := valuesOf(&records); err == nil || !slices.Equal(got, []string{"kept"}) {
		t.Errorf("got %q and the error %v", got, err)
	}
}

func TestADamagedSpillYieldsNothingButAnError(t *testing.T) {
	records := Records{Spare: &sync.Pool{}}
	defer records.Close()
	records.Add("topic", 0, &record.Raw{Value: []byte("value")})
	if err := records.Spill(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	if _, err := records.spill.file.WriteAt([]byte("V"), 5); err != nil {
		t.Fatal(err)
	}
	if got := valuesOf(&records); len(got) > 0 || records.Err() == nil {
		t.Errorf("got %q and the error %v", got, records.Err())
	}
}
