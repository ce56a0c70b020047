package snapshots

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/storage/objectstore/flaky"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/buckettest"
	"github.com/millrace/millrace/streams"
)

func TestATaskFallsBackToItsChangelog(t *testing.T) {
	skipOnKafka(t)
	deleteAll := func(s *site, part string) {
		for _, key := range s.objects(part) {
			apptest.Must(s.T, s.store.Delete(s.T.Context(), key))
		}
	}
	for _, c := range []struct {
		name, logged string
		spoil        func(*site)
	}{
		{"no snapshot", "has no snapshot of the task", func(s *site) { deleteAll(s, "manifests/") }},
		{"missing parts", "is missing", func(s *site) { deleteAll(s, "parts/") }},
		{"damaged parts", "is damaged", func(s *site) { s.damage(s.objects("parts/")) }},
		{"damaged manifests", "is damaged", func(s *site) { s.damage(s.objects("manifests/")) }},
		{"an outage", flaky.ErrInjected.Error(), func(s *site) {
			s.bucket = buckettest.Over(flaky.New(s.store, 1, flaky.Faults{Fail: 1}))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t, 1)
			s.countAndSnapshot(counts{"a": 2, "b": 1}, "a", "a", "b")
			c.spoil(s)
			s.Send("a")
			in := s.start()
			s.WantCounts(in, counts{"a": 3, "b": 1})
			wantStart(t, in, 0, 1, "rebuilding from the changelog", c.logged)
		})
	}
}

func TestAnOlderSnapshotStandsInForADamagedOne(t *testing.T) {
	skipOnKafka(t)
	s := newSite(t, 1)
	s.countAndSnapshot(counts{"a": 1}, "a")
	s.countAndSnapshot(counts{"a": 2}, "a")
	s.damage(s.objects(fmt.Sprintf("parts/%010d-", s.list()[0].Sequence)))
	s.Send("a")
	in := s.start()
	s.WantCounts(in, counts{"a": 3})
	wantStart(t, in, 1, 0, "a snapshot cannot be used")
}

func TestABucketThatIsDownOrHangsStopsNeitherProcessingNorARebalance(t *testing.T) {
	skipOnKafka(t)
	s := newSite(t, 2)
	faulty := flaky.New(s.store, 1, flaky.Faults{Fail: 1})
	through := streams.Snapshots(buckettest.Over(faulty))
	keys := []string{"a", "b", "c", "d", "e", "f"}
	each := func(count int64) counts {
		return counts{"a": count, "b": count, "c": count, "d": count, "e": count, "f": count}
	}
	s.Send(keys...)
	first := s.start(through)
	s.WantCounts(first, each(1))
	first.Until("a failed upload", func() bool { return first.Status().Snapshots.Failures > 0 })
	apptest.Equal(t, first.Logged("processing goes on"), true)

	faulty.Set(flaky.Faults{Hang: 1})
	s.Send(keys...)
	s.WantCounts(first, each(2))
	second := s.start(through)
	second.Until("a task to be handed over", func() bool { return len(second.Status().Tasks) > 0 })
	first.Stop()
	s.Send(keys...)
	s.WantCounts(second, each(3))
	wantStart(t, second, 0, 2, "the bucket does not answer")

	faulty.Set(flaky.Faults{})
	s.awaitSnapshots(second, 2)
}
