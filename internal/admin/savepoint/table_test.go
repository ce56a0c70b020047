package savepoint

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
)

func TestATableVisitsItsRowsAsTheyWereWhileTheVisitsChangeThem(t *testing.T) {
	const count = 3000
	scratch := NewScratch(t.TempDir(), 64<<20, zap.NewNop())
	defer scratch.Close()
	table, err := scratch.Table()
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	row := func(n, version int) *record.Raw {
		return &record.Raw{Key: fmt.Appendf(nil, "%04d", n), Value: bytes.Repeat([]byte{byte(version)}, 1000+version), Time: int64(n)}
	}
	for n := range count {
		err = errors.Join(err, table.Set(1, row(count-1-n, 0)))
	}
	for version := range 2 {
		visited := 0
		err = errors.Join(err, table.Each(1, func(r *record.Raw) error {
			if want := row(visited, version); !bytes.Equal(r.Key, want.Key) || !bytes.Equal(r.Value, want.Value) || r.Time != want.Time {
				return fmt.Errorf("visit %d got key %s with %d bytes", visited, r.Key, len(r.Value))
			}
			visited++
			return table.Set(1, row(count-visited, version+1))
		}))
		if err != nil || visited != count {
			t.Fatalf("version %d: %d rows were visited, and the error is %v", version, visited, err)
		}
	}
	if got, err := table.Get(1, []byte("0000")); err != nil || got == nil || !bytes.Equal(got.Value, row(0, 2).Value) {
		t.Errorf("a get missed the last change, with error %v", err)
	}
}
