package transfer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

// scripted is a partition with a record at each offset below end, and then an error or nothing.
type scripted struct {
	fetch.Source
	position, end int64
	err           error
}

func (s *scripted) Position() int64 { return s.position }

func (s *scripted) Close() {}

func (s *scripted) Next() ([]record.Raw, bool, error) {
	if s.position == s.end {
		return nil, false, s.err
	}
	s.position++
	return []record.Raw{{Offset: s.position - 1, Key: []byte("key")}}, true, nil
}

func TestAFollowerStartsAgainWhereItMayHaveMissedRecords(t *testing.T) {
	topic, tp := cluster.Topic{Name: "log", Partitions: 1}, record.TopicPartition{Topic: "log"}
	for name, c := range map[string]struct {
		away    time.Duration
		err     error
		end     int64
		want    string
		dropped bool
	}{
		"sound":            {away: time.Minute, end: 4},
		"tombstones gone":  {away: time.Minute + time.Millisecond, end: 4, want: "raise its delete.retention.ms", dropped: true},
		"deleted":          {err: &fetch.OutOfRangeError{TopicPartition: tp, Offset: 3}, end: 3, want: "has no offset 3", dropped: true},
		"open transaction": {end: 3, want: "a transaction is open there"},
	} {
		t.Run(name, func(t *testing.T) {
			source, now := &scripted{end: c.end, err: c.err}, time.Now()
			meter := operation.NewMeter(t.Context(), nil, 0)
			defer meter.Close()
			f := &follower{
				open: func(cluster.Topic, int32, int64, func()) fetch.Source { return source }, now: func() time.Time { return now },
				spool: savepoint.NewSpool(t.TempDir()), meter: meter, news: wake.New(), logs: map[record.TopicPartition]*followed{},
			}
			f.addChangelog(topic, 0, 0, time.Minute.Milliseconds())
			now = now.Add(time.Minute)
			if err := f.readTo(t.Context(), offsets{tp: 2}, now, time.Hour); err != nil {
				t.Fatal(err)
			}
			now = now.Add(c.away)
			ctx, cancel := context.WithCancel(t.Context())
			if name == "open transaction" {
				cancel()
			}
			defer cancel()
			err := f.readTo(ctx, offsets{tp: 4}, now, time.Hour)
			if c.want == "" && err != nil || c.want != "" && (!isPassing(err) || !strings.Contains(err.Error(), c.want)) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
			var replayed []int64
			err = f.replay(topic, 0, span{1, 3}, func(r *record.Raw) error {
				replayed = append(replayed, r.Offset)
				return nil
			})
			missing, _ := f.missing(topic)
			if want := []int64{1, 2}; err != nil || c.dropped != (len(missing) == 1) || c.dropped != (replayed == nil) ||
				!c.dropped && !slices.Equal(replayed, want) {
				t.Errorf("replayed %v with %v, and %v are not followed", replayed, err, missing)
			}
		})
	}
}

func TestAFollowerGoesOnAfterAPurge(t *testing.T) {
	topic, tp := cluster.Topic{Name: "log", Partitions: 1}, record.TopicPartition{Topic: "log"}
	sources := map[int64]*scripted{0: {end: 2, err: &fetch.OutOfRangeError{TopicPartition: tp, Offset: 2}}, 5: {position: 5, end: 7}}
	meter := operation.NewMeter(t.Context(), nil, 0)
	defer meter.Close()
	f := &follower{
		open:   func(_ cluster.Topic, _ int32, from int64, _ func()) fetch.Source { return sources[from] },
		oldest: func(context.Context, record.TopicPartition) (int64, error) { return 5, nil },
		spool:  savepoint.NewSpool(t.TempDir()), meter: meter, now: time.Now, news: wake.New(), logs: map[record.TopicPartition]*followed{},
	}
	f.addRepartition(topic, 0, 0)
	var replayed []int64
	err := f.readTo(t.Context(), offsets{tp: 7}, time.Now(), time.Hour)
	err = errors.Join(err, f.replay(topic, 0, span{0, 7}, func(r *record.Raw) error {
		replayed = append(replayed, r.Offset)
		return nil
	}))
	if err != nil || !slices.Equal(replayed, []int64{5, 6}) || f.logs[tp].start != 5 || f.skips != 1 {
		t.Errorf("replayed %v from %d with %v", replayed, f.logs[tp].start, err)
	}
}

func TestRetentionDeletesOnlyWhatTheScheduleMade(t *testing.T) {
	dir := t.TempDir()
	all, _ := savepoint.Locate(nil, dir)
	s := Schedule{Live: Live{App: "app", To: Target{Location: all}}, Retention: 2 * time.Hour}
	hour := func(n int) time.Time { return time.Date(2026, 1, 31, n, 0, 0, 0, time.UTC) }
	for name, m := range map[string]savepoint.Manifest{
		s.name(hour(0)):            {Application: "other", Created: hour(0)},
		s.name(hour(1)):            {Application: "app", Created: hour(1)},
		s.name(hour(3)):            {Application: "app", Created: hour(3), EditedFrom: "x"},
		s.name(hour(7)):            {Application: "app", Created: hour(7)},
		s.name(hour(9)):            {Application: "app", Created: hour(9)},
		"app-before-v2":            {Application: "app", Created: hour(1)},
		"app-two-20260131T010000Z": {Application: "app-two", Created: hour(1)},
	} {
		w, err := savepoint.NewWriter(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		_, err = w.Finish(m)
		w.Close()
		if err != nil {
			t.Fatal(err)
		}
	}
	killed := filepath.Join(dir, s.name(hour(2)), "millrace-unfinished")
	if err := errors.Join(os.MkdirAll(killed, 0o700), s.expire(t.Context(), hour(9), hour(9))); err != nil {
		t.Fatal(err)
	}
	var left []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		left = append(left, strings.Replace(entry.Name(), "20260131T", "", 1))
	}
	if got, want := fmt.Sprint(left), "[app-000000Z app-030000Z app-070000Z app-090000Z app-before-v2 app-two-010000Z]"; got != want {
		t.Errorf("left %s, want %s", got, want)
	}
}

func TestAScheduleKeepsToItsPeriodsThroughFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(20 * time.Minute) // The bubble's clock starts at midnight.
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
		defer cancel()
		var events []string
		outcomes := []error{savepoint.ErrExists, nil, errors.New("down"), nil, nil}
		Schedule{
			Live: Live{App: "app"}, Interval: time.Hour,
			Create: func(_ context.Context, request Live) (*savepoint.Savepoint, error) {
				outcome := outcomes[0]
				outcomes = outcomes[1:]
				if outcome != nil {
					return nil, outcome
				}
				time.Sleep(2 * time.Minute)
				request.Ready()
				time.Sleep(time.Until(request.NotBefore))
				return &savepoint.Savepoint{}, nil
			},
			Done: func(name string, _ *savepoint.Savepoint, err error) {
				events = append(events, fmt.Sprint(name[13:17], " ", time.Now().UTC().Format("15:04"), " ", err))
			},
		}.Run(ctx)
		// The first learns how early to begin.
		if want := []string{"0100 01:02 <nil>", "0200 01:56 down", "0200 02:03 <nil>", "0300 03:00 <nil>"}; !slices.Equal(events, want) {
			t.Errorf("got %q, want %q", events, want)
		}
	})
}
