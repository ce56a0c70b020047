package outbox

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/metrics"
)

func TestABoundedRunProcessesTheRowsThatWait(t *testing.T) {
	s := newSite(t, 1, plainTable)
	for run := range 2 {
		s.insert(numbers(1000*run, 1000*(run+1))...)
		apptest.Must(t, s.Start(s.topology(), streams.StopAtEnd()).Failure())
		apptest.Equal(t, values(kafkatest.ReadAll(t, s.Brokers, s.Out)), numbers(0, 1000*(run+1)))
	}
}

func TestAShadowLeavesTheRowsToTheOldApplication(t *testing.T) {
	s := newSite(t, 1, plainTable)
	old := s.Start(s.topology())
	s.insert("a")
	s.emptied(old)
	old.Runs(1)
	old.Stop()
	s.insert("b")

	next := *s.Site
	next.ID += "-next"
	shadow := next.Start(s.topology(), streams.Shadow(s.ID))
	shadow.Until("the shadow to read the topic", func() bool { return shadow.Status().Counts.Processed == 1 })
	apptest.Equal(t, s.db.Rows(`select value from outbox`), []string{"b"})
	s.emptied(s.Start(s.topology()))
	shadow.Until("the shadow to read on", func() bool { return shadow.Status().Counts.Processed == 2 })
	apptest.Equal(t, relayOf(shadow).Relayed, 0)
}

func TestMetricsShowTheRelay(t *testing.T) {
	s := newSite(t, 1, plainTable)
	s.insert("a", "b")
	in := s.Start(s.topology())
	awaitRelaying(in)
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(in.App))
	families, err := registry.Gather()
	apptest.Must(t, err)
	got := map[string]float64{}
	for _, family := range families {
		if name, ok := strings.CutPrefix(family.GetName(), "millrace_outbox_"); ok {
			sample := family.GetMetric()[0]
			got[name] = min(sample.GetCounter().GetValue()+sample.GetGauge().GetValue(), 1e9)
		}
	}
	apptest.Equal(t, got, map[string]float64{"relaying": 1, "rows_total": 2, "failures_total": 0, "caught_up_timestamp_seconds": 1e9})
}
