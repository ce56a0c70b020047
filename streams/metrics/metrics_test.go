package metrics_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/metrics"
)

// counting counts keys twice, on disk and in memory. It dead-letters the value "bad",
// and filters out "skip".
func counting(s *apptest.Site, seen func()) *streams.Topology {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(s.Topic("dead", 1))))
	kept := b.Stream(streams.NewTopic(s.In, serde.String(), serde.String())).
		Filter(func(_, value string) bool {
			seen()
			if value == "bad" {
				panic(errors.New("bad value"))
			}
			return value != "skip"
		})
	kept.GroupByKey().Count("counts").ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
	kept.GroupByKey().Count("recent", streams.InMemory())
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

// scraper reads an instance's metrics through a registry that checks them.
type scraper struct {
	t        *testing.T
	registry *prometheus.Registry
}

func newScraper(t *testing.T, in *apptest.Instance) scraper {
	registry := prometheus.NewPedanticRegistry()
	apptest.Must(t, registry.Register(metrics.NewCollector(in.App)))
	return scraper{t, registry}
}

// sum adds up the series of a family whose labels, as name=value, start with each prefix.
func (s scraper) sum(name string, prefixes ...string) (total float64) {
	s.t.Helper()
	families, err := s.registry.Gather()
	apptest.Must(s.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			labels := ""
			for _, label := range m.GetLabel() {
				labels += fmt.Sprintf("\n%s=%s", label.GetName(), label.GetValue())
			}
			if family.GetName() == "millrace_"+name && !slices.ContainsFunc(prefixes, func(p string) bool {
				return !strings.Contains(labels, "\n"+p)
			}) {
				total += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return total
}

func TestMetricsCountWhatWasCommitted(t *testing.T) {
	s := apptest.NewSite(t, 2)
	in := s.Start(counting(s, func() {}))
	m := newScraper(t, in)
	s.Send(slices.Concat(apptest.Times(5, "secret-a"), apptest.Times(3, "secret-b"), []string{"skip", "bad"})...)
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: s.In, Value: []byte("no key")})
	in.Until("every record to be counted", func() bool {
		return m.sum("records_processed_total")+m.sum("records_dead_lettered_total") == 11
	})
	in.Until("the stores to be measured", func() bool {
		return m.sum("store_disk_bytes", "store=counts") > 0 && m.sum("store_memory_rows") == 2
	})

	for _, c := range []struct {
		name   string
		labels []string
		want   float64
	}{
		{"state", nil, 1},
		{"state", []string{"state=running", "application=" + s.ID}, 1},
		{"tasks", []string{"role=active"}, 2},
		{"task_running", nil, 2},
		{"task_records_processed_total", []string{"subtopology=" + s.In}, 10},
		{"task_input_lag_offsets", nil, 0},
		{"records_dead_lettered_total", nil, 1},
		{"records_dropped_total", nil, 2},
		{"step_records_dropped_total", []string{"step=count counts", "reason=null key"}, 1},
		{"step_records_dropped_total", nil, 2},
		{"step_records_dead_lettered_total", []string{"step=filter at", "reason=process error"}, 1},
		{"step_records_received_total", []string{"step=filter at"}, 11},
		{"step_records_forwarded_total", []string{"step=filter at"}, 9},
		{"step_records_received_total", []string{"step=count counts"}, 9},
		{"step_records_forwarded_total", []string{"step=count recent"}, 0},
		{"step_records_received_total", []string{"step=sink"}, float64(len(kafkatest.ReadAll(t, s.Brokers, s.Out)))},
		{"commit_duration_seconds", nil, float64(in.Status().Commits.Succeeded + in.Status().Commits.Failed)},
	} {
		if got := m.sum(c.name, c.labels...); got != c.want {
			t.Errorf("%s%q is %v; want %v", c.name, c.labels, got, c.want)
		}
	}
	if m.sum("last_commit_timestamp_seconds") == 0 || m.sum("task_stream_timestamp_seconds") == 0 {
		t.Error("a commit has left no timestamps")
	}

	problems, err := testutil.GatherAndLint(m.registry)
	apptest.Must(t, err)
	apptest.Equal(t, problems, nil)
	families, _ := m.registry.Gather()
	if text := fmt.Sprint(families); strings.Contains(text, "secret") {
		t.Errorf("a key has reached a label: %s", text)
	}
}

func TestWorkOfAFailedCommitIsCountedOnce(t *testing.T) {
	s := apptest.NewSite(t, 1)
	var calls atomic.Int64
	in := s.StartTapped(counting(s, func() { calls.Add(1) }), streams.TransactionTimeout(kafkatest.ShortSession))
	m := newScraper(t, in)
	in.Runs(1)
	in.Tap.On(kafkatest.Cut, kmsg.TxnOffsetCommit)
	s.Send(apptest.Times(7, "a")...)
	in.Until("a commit to fail", func() bool { return m.sum("commit_failures_total") > 0 })
	apptest.Equal(t, m.sum("step_records_received_total"), 0)
	in.Tap.Rule(nil)
	s.WantCounts(in, map[string]int64{"a": 7})
	in.Until("the records to be counted", func() bool { return m.sum("records_processed_total") == 7 })
	apptest.Equal(t, m.sum("step_records_received_total", "step=filter at"), 7)
	apptest.Equal(t, calls.Load() > 7, true)
}

func TestStepsOfOneLineAndTwoApplicationsShareARegistry(t *testing.T) {
	b, topic := streams.NewBuilder(), streams.NewTopic("in", serde.String(), serde.String())
	b.Stream(topic).MapValues(strings.ToUpper).MapValues(strings.TrimSpace).To(streams.NewTopic("out", serde.String(), serde.String()))
	topology, err := b.Build()
	apptest.Must(t, err)
	registry := prometheus.NewPedanticRegistry()
	for _, id := range []string{"one", "two"} {
		app, err := streams.New(id, topology, streams.Brokers("localhost:9092"))
		apptest.Must(t, err)
		apptest.Must(t, registry.Register(metrics.NewCollector(app)))
	}
	count, err := testutil.GatherAndCount(registry, "millrace_step_records_received_total")
	apptest.Must(t, err)
	apptest.Equal(t, count, 2*3)
}

func TestDocsListEveryMetricAndNoOther(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("in", serde.String(), serde.String())).To(streams.NewTopic("out", serde.String(), serde.String()))
	topology, err := b.Build()
	apptest.Must(t, err)
	app, err := streams.New("docs", topology, streams.Brokers("localhost:9092"), streams.Snapshots(streams.DirBucket(t.TempDir())))
	apptest.Must(t, err)
	descs, described := make(chan *prometheus.Desc, 1000), ""
	metrics.NewCollector(app).Describe(descs)
	close(descs)
	for desc := range descs {
		described += desc.String()
	}
	page, err := os.ReadFile("../../docs/reference/metrics.md")
	apptest.Must(t, err)
	alerts, err := os.ReadFile("../../docs/operations/monitoring.md")
	apptest.Must(t, err)
	names := func(text string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`millrace_[a-z_]+`).
			FindAllString(strings.ReplaceAll(text, "_bucket", ""), -1))))
	}
	apptest.Equal(t, names(string(page)), names(described))
	apptest.Equal(t, names(string(page)+string(alerts)), names(described))
}
