package sequences

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/ordertest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

const keys = 12

// recentHour is one that no broker's retention has reached.
var recentHour = time.Now().Truncate(time.Hour).Add(-6 * time.Hour)

// release is what differs between the deploys of one application.
type release struct {
	partitions, last int
	grace, bound     time.Duration
}

var first = release{partitions: 2, last: 3, grace: 5 * time.Second, bound: time.Minute}

// topology writes each key's rolling text, each "a" with the "d" after it, and the late records.
func (r release) topology(s *apptest.Site) *streams.Topology {
	b, out := streams.NewBuilder(), ordertest.Topic(s.Out)
	sorted := ordertest.Rekey(b.Stream(ordertest.Topic(s.In))).InOrder("sorted", r.grace, streams.Partitions(r.partitions))
	sorted.Late.MapValues(func(value string) string { return "late " + value }).To(out)
	sorted.Rolling(streams.LastRecords(r.last).Within(time.Minute)).Reduce("last", func(a, b string) string { return a + b }).To(out)
	is := func(wanted string) func(string) bool { return func(value string) bool { return value == wanted } }
	found := streams.FindPattern(sorted, "found", streams.NewPattern("a", is("a")).Eventually("d", is("d")).Within(r.bound))
	found.Complete.MapValues(func(m streams.Match[string]) string { return fmt.Sprint("match", m.Values("a"), m.Values("d")) }).To(out)
	found.TimedOut.MapValues(func(m streams.Match[string]) string { return fmt.Sprint("timed out", m.Values("a")) }).To(out)
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func (r release) app(s *apptest.Site) *streams.App {
	app, err := streams.New(s.ID, r.topology(s), streams.Brokers(s.Brokers...))
	apptest.Must(s.T, err)
	return app
}

// send gives every key a record.
func send(s *apptest.Site, value string, second int) {
	var records []*kgo.Record
	for key := range keys {
		r := kafkatest.Record(s.In, "any", fmt.Sprintf("k%d:%s", key, value))
		r.Timestamp = recentHour.Add(time.Duration(second) * time.Second)
		records = append(records, r)
	}
	kafkatest.Produce(s.T, s.Brokers, records...)
}

// runUntil runs a release until every key has given the wanted values, in any order, and stops it.
func (r release) runUntil(s *apptest.Site, want ...string) {
	s.T.Helper()
	in := s.Start(r.topology(s))
	kafkatest.ReadCount(s.T, s.Brokers, s.Out, keys*len(want))
	s.Drained(in, s.In, s.ID+"-sorted-repartition")
	in.Stop()
	got := map[string][]string{}
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.Out) {
		got[string(r.Key)] = append(got[string(r.Key)], string(r.Value))
	}
	apptest.Equal(s.T, len(got), keys)
	for _, values := range got {
		apptest.Equal(s.T, slices.Sorted(slices.Values(values)), slices.Sorted(slices.Values(want)))
	}
}

func TestHeldRecordsWindowsAndPartialMatchesSurviveRescaling(t *testing.T) {
	s := apptest.NewSite(t, 1)
	send(s, "b", 2)
	send(s, "a", 1)
	send(s, "d", 10)
	first.runUntil(s, "a", "ab")

	dir := filepath.Join(t.TempDir(), "savepoint")
	_, err := admin.CreateSavepoint(t.Context(), first.app(s), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	wider := first
	wider.partitions = 3
	plan, err := admin.PlanRestore(t.Context(), wider.app(s), dir, admin.RestoreOptions{})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))

	send(s, "c", 9)
	send(s, "a", 11)
	send(s, "end", 500)
	wider.runUntil(s, "a", "ab", "abc", "bcd", "match[a] [d]", "cda", "timed out[a]")
}

func TestALongerGracePeriodLetsNoOlderRecordIn(t *testing.T) {
	s := apptest.NewSite(t, 1)
	send(s, "x", 20)
	send(s, "y", 30)
	first.runUntil(s, "x")
	patient := first
	patient.grace = time.Minute
	send(s, "w", 19)
	send(s, "end", 500)
	patient.runUntil(s, "x", "late w", "xy")
}

func TestCheckRefusesWhatWouldMisreadRows(t *testing.T) {
	s := apptest.NewSite(t, 1)
	send(s, "x", 20)
	send(s, "y", 30)
	first.runUntil(s, "x")
	changed := release{partitions: first.partitions, last: 4, grace: time.Second, bound: time.Hour}
	report, err := admin.Check(t.Context(), changed.app(s))
	apptest.Must(t, err)
	var got []string
	for _, change := range report.Changes {
		got = append(got, string(change.Verdict)+" "+change.Name)
	}
	slices.Sort(got)
	apptest.Equal(t, strings.Join(got, ", "), "unsafe window:found, unsafe window:last")
}
