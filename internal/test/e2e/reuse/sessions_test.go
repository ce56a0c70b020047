package reuse

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
)

const gapMillis = 10

type session struct{ Start, End, Count int64 }

func sessionsOf(times []int64) (sessions []session) {
	for _, at := range slices.Sorted(slices.Values(times)) {
		if len(sessions) == 0 || at > sessions[len(sessions)-1].End+gapMillis {
			sessions = append(sessions, session{Start: at})
		}
		sessions[len(sessions)-1].End = at
		sessions[len(sessions)-1].Count++
	}
	return sessions
}

// Sessions that merge leave tombstones, and each has an index row, which the changelog lacks.
func TestSessionsMergeAcrossRestores(t *testing.T) {
	s := apptest.NewSite(t, 1)
	topology := build(s, func(b *streams.Builder) {
		sessions := streams.SessionWindows(gapMillis * time.Millisecond).WithGrace(time.Hour)
		b.Stream(text(s.In)).GroupByKey().SessionedBy(sessions).Count("visits")
	})
	random := rand.New(rand.NewPCG(5, 6))
	base := time.Now().UnixMilli()
	times := map[string][]int64{}
	dirs := []string{t.TempDir(), t.TempDir()}
	var in *apptest.Instance
	for round := range 5 {
		if in != nil {
			in.Stop()
		}
		in = s.Start(topology, streams.StateDir(dirs[round%2]), streams.MemoryBudget(16<<20))
		var records []*kgo.Record
		for range 1200 {
			key, at := fmt.Sprint(strings.Repeat("k", 700), random.IntN(60)), base+random.Int64N(1500)
			times[key] = append(times[key], at)
			records = append(records, &kgo.Record{Topic: s.In, Key: []byte(key), Value: []byte{}, Timestamp: time.UnixMilli(at)})
		}
		kafkatest.Produce(t, s.Brokers, records...)
		s.Drained(in, s.In)
	}
	in.Stop()

	in = s.Start(topology, streams.MemoryBudget(16<<20))
	in.Runs(1)
	visits, err := query.From(in.App).Session[string, int64]("visits")
	apptest.Must(t, err)
	for key := range times {
		page, err := visits.Fetch(t.Context(), key, time.UnixMilli(base), time.UnixMilli(base+1500), state.Ascending)
		apptest.Must(t, err)
		var got []session
		for _, e := range page.Entries {
			got = append(got, session{Start: e.Key.Start.UnixMilli(), End: e.Key.End.UnixMilli(), Count: e.Value})
		}
		apptest.Equal(t, got, sessionsOf(times[key]))
	}
}
