package snapshots

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/buckettest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/query"
)

type counts = map[string]int64

// site is an application that counts its keys, and its bucket.
type site struct {
	*apptest.Site
	topology *streams.Topology
	bucket   *streams.Bucket
	store    objectstore.Store
}

func newSite(t *testing.T, partitions int32) *site {
	s := siteOf(apptest.NewSite(t, partitions))
	s.topology = s.counting()
	return s
}

// skipOnKafka is for a test of the bucket's faults, of which a second run on another broker would show no more.
func skipOnKafka(t *testing.T) {
	if kafkatest.Real() {
		t.Skip("it runs on kfake")
	}
}

func siteOf(base *apptest.Site) *site {
	bucket := buckettest.New(base.T)
	return &site{Site: base, bucket: bucket, store: buckettest.Store(bucket)}
}

func text(topic string) streams.Topic[string, string] {
	return streams.NewTopic(topic, serde.String(), serde.String())
}

// counting counts in the store "counts", whose rows are the output, and in any others.
func (s *site) counting(others ...string) *streams.Topology {
	b := streams.NewBuilder()
	keys := b.Stream(text(s.In)).GroupByKey()
	keys.Count("counts").ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
	for _, name := range others {
		keys.Count(name)
	}
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func rows[V any](t *testing.T, in *apptest.Instance, name string) map[string]V {
	t.Helper()
	store, err := query.From(in.App).KeyValue[string, V](name)
	apptest.Must(t, err)
	var page query.Page[string, V]
	in.Until("an answer", func() bool {
		page, err = store.All(t.Context(), state.Ascending)
		return !query.IsRetryable(err)
	})
	apptest.Must(t, err)
	found := map[string]V{}
	for _, entry := range page.Entries {
		found[entry.Key] = entry.Value
	}
	return found
}

// start runs an instance with snapshots, on an empty disk unless the options name one.
func (s *site) start(options ...streams.Option) *apptest.Instance {
	own := []streams.Option{streams.Snapshots(s.bucket), streams.SnapshotInterval(100 * time.Millisecond)}
	return s.Start(s.topology, append(own, options...)...)
}

func (s *site) list() []admin.Snapshot {
	s.T.Helper()
	found, err := admin.ListSnapshots(s.T.Context(), s.App(s.topology, streams.Snapshots(s.bucket)), admin.SnapshotOptions{})
	apptest.Must(s.T, err)
	return found
}

// awaitSnapshots waits until so many tasks have a snapshot of all that their changelogs hold.
func (s *site) awaitSnapshots(in *apptest.Instance, tasks int) {
	s.T.Helper()
	in.Until("the snapshots to catch up", func() bool {
		newest := slices.CompactFunc(s.list(), func(a, b admin.Snapshot) bool { return a.Task == b.Task })
		return len(slices.DeleteFunc(newest, func(s admin.Snapshot) bool { return s.Tail > 0 || s.Problem != "" })) == tasks
	})
}

// countAndSnapshot has one task count some keys, and leaves it stopped, with a snapshot of its state.
func (s *site) countAndSnapshot(want counts, keys ...string) {
	s.T.Helper()
	s.Send(keys...)
	in := s.start()
	s.WantCounts(in, want)
	s.awaitSnapshots(in, 1)
	in.Stop()
}

// objects lists the keys that contain some text.
func (s *site) objects(part string) []string {
	return slices.DeleteFunc(storetest.Keys(s.T, s.store, ""), func(key string) bool { return !strings.Contains(key, part) })
}

// damage flips a bit of each object.
func (s *site) damage(keys []string) {
	for _, key := range keys {
		data, err := objectstore.ReadAll(s.T.Context(), s.store, key, 1<<20)
		apptest.Must(s.T, err)
		data[len(data)/2] ^= 1
		apptest.Must(s.T, s.store.Put(s.T.Context(), key, strings.NewReader(string(data))))
	}
}

// wantStart checks how an instance's tasks came by their state, and what it has logged.
func wantStart(t *testing.T, in *apptest.Instance, restores, fallbacks int64, logged ...string) {
	t.Helper()
	if got := in.Status().Snapshots; got.Restores != restores || got.Fallbacks != fallbacks {
		t.Errorf("the status is %+v; want %d restores and %d fallbacks", got, restores, fallbacks)
	}
	for _, text := range logged {
		if !in.Logged(text) {
			t.Errorf("nothing was logged of %q", text)
		}
	}
}
