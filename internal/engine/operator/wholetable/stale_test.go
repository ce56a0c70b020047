package wholetable

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
)

func TestPagesHoldEachStaleKeyOnceWithinTheirLimit(t *testing.T) {
	seed := rand.Uint64()
	random := rand.New(rand.NewPCG(seed, 0))
	var log []record.Raw
	live := map[string]int64{}
	for i := range 3000 {
		r := record.Raw{Key: []byte(strings.TrimPrefix(fmt.Sprint(random.IntN(400)), "0")), Time: int64(i)}
		delete(live, string(r.Key))
		if random.IntN(3) > 0 {
			r.Value = []byte{}
			live[string(r.Key)] = r.Time
		}
		log = append(log, r)
	}
	lacks := func(key []byte) (bool, error) { return !strings.HasSuffix(string(key), "7"), nil }
	var want []staleKey
	for _, key := range slices.Sorted(maps.Keys(live)) {
		if stale, _ := lacks([]byte(key)); stale {
			want = append(want, staleKey{key: key, time: live[key]})
		}
	}
	old := &task.OldTable{Read: func(_ context.Context, visit func(*record.Raw) error) error {
		for i := range log {
			if err := visit(&log[i]); err != nil {
				return err
			}
		}
		return nil
	}}
	for _, limit := range []int{1, 20 * keyOverhead, pageBytes} {
		var got []staleKey
		for p := (page{}); !p.last; {
			var err error
			p, err = findPage(t.Context(), old, p.end, limit, lacks)
			if err != nil || len(p.keys) > max(limit/keyOverhead, 1) {
				t.Fatalf("seed %d: a page of %d bytes has %d keys, and the error %v", seed, limit, len(p.keys), err)
			}
			got = append(got, p.keys...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("seed %d: pages of %d bytes give\n%v\nwant\n%v", seed, limit, got, want)
		}
	}
}
