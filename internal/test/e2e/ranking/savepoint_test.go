package ranking

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type rows = []streams.Pair[string, string]

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func itself(value string) string { return value }

func byValue(_, value string) string { return value }

// byLetter puts the keys a1, a2 and a3 in the group a.
func byLetter(key, _ string) string { return key[:1] }

// write names each result by its step and its key.
func write[V any](s *apptest.Site, step string, results streams.Stream[string, V]) {
	results.Map(func(key string, value V) (string, string) { return step + " " + key, fmt.Sprint(value) }).To(text(s.Out))
}

func unwindowed[V any](table streams.WindowedTable[string, V]) streams.Stream[string, V] {
	return table.Map(func(w streams.Windowed[string], value V) (string, V) { return w.Key, value })
}

func everyStep(s *apptest.Site, n int) *streams.Topology {
	b := streams.NewBuilder()
	in := b.Stream(text(s.In))
	hourly := in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour))
	write(s, "values", in.GroupByKey().TopN("values", n, itself).ToStream())
	write(s, "rows", in.ToTable("table").TopN("rows", n, byLetter, itself).ToStream())
	last := hourly.Reduce("last", func(_, value string) string { return value })
	write(s, "hourly-rows", unwindowed(last.TopN("hourly-rows", n, byLetter, itself)))
	write(s, "ids", in.GroupByKey().CountDistinct("distinct", byValue).ToStream())
	write(s, "hourly-ids", unwindowed(hourly.CountDistinct("hourly-distinct", byValue)))
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

const letters = "abcdefgh"

// send writes records such as "1=x" to every group. They are recent, or the broker would delete them.
func send(s *apptest.Site, at time.Time, changes ...string) {
	var records []*kgo.Record
	for _, letter := range letters {
		for _, change := range changes {
			key, value, _ := strings.Cut(change, "=")
			r := kafkatest.Record(s.In, string(letter)+key, value)
			r.Timestamp = at
			records = append(records, r)
		}
	}
	kafkatest.Produce(s.T, s.Brokers, records...)
}

func process(s *apptest.Site, topology *streams.Topology) {
	in := s.Start(topology)
	in.Until("the start", func() bool { return in.Ready() == nil })
	s.Drained(in, s.In, s.ID+"-rows-repartition", s.ID+"-hourly-rows-repartition")
	in.Stop()
}

// What comes after the rescale is right only if each hidden row has followed its result to the new task.
func TestIndexesAndIDsFollowTheirResultsToMorePartitions(t *testing.T) {
	s := apptest.NewSite(t, 2)
	topology, at := everyStep(s, 1), time.Now().Add(-time.Hour)
	send(s, at, "1=a", "1=z", "2=y", "3=x")
	process(s, topology)

	dir := filepath.Join(t.TempDir(), "savepoint")
	_, err := admin.CreateSavepoint(t.Context(), s.App(topology), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	grown, err := s.Admin.UpdatePartitions(t.Context(), 3, s.In)
	apptest.Must(t, err, grown.Error())
	kafkatest.Eventually(t, "the new partition", func() bool { return len(s.Offsets(s.In, true)) == 3 })
	plan, err := admin.PlanRestore(t.Context(), s.App(topology), dir, admin.RestoreOptions{})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))
	apptest.Equal(t, len(s.Offsets(s.ID+"-rows-index-changelog", true)), 3)

	send(s, at, "1=a", "1=b")
	process(s, topology)
	got := map[string]string{}
	for _, r := range kafkatest.ReadAll(t, s.Brokers, s.Out) {
		got[string(r.Key)] = string(r.Value)
	}
	for _, group := range strings.Split(letters, "") {
		best := fmt.Sprint(rows{{Key: group + "2", Value: "y"}})
		apptest.Equal(t, []string{got["rows "+group], got["hourly-rows "+group]}, []string{best, best})
		key := group + "1"
		apptest.Equal(t, []string{got["values "+key], got["ids "+key], got["hourly-ids "+key]}, []string{"[z]", "3", "3"})
	}

	report, err := admin.Check(t.Context(), s.App(everyStep(s, 2)))
	apptest.Must(t, err)
	var refused []string
	for _, change := range report.Changes {
		if change.Verdict == admin.Unsafe {
			_, store, _ := strings.Cut(change.Name, ":")
			refused = append(refused, store)
		}
	}
	apptest.Equal(t, refused, []string{"hourly-rows", "rows", "values"})
}
