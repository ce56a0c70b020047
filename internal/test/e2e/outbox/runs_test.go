package outbox

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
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
	apptest.Equal(t, got, map[string]float64{"relaying": 1, "rows_total": 2, "retries_total": 0, "caught_up_timestamp_seconds": 1e9})
}

func TestACutoverHandsTheRelayOver(t *testing.T) {
	s := newSite(t, 1, plainTable)
	old := s.Start(s.topology())
	awaitRelaying(old)
	old.Runs(1)
	next := *s.Site
	next.ID += "-next"
	shadow := next.Start(s.topology(), streams.Shadow(s.ID))
	shadow.Runs(1)
	plan, err := admin.PlanCutover(t.Context(), next.App(s.topology()), admin.CutoverOptions{MaxSilence: time.Minute})
	apptest.Must(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err = plan.Apply(t.Context())
	}()
	rows := 0
	kafkatest.Eventually(t, "the cut-over", func() bool {
		s.insert(strconv.Itoa(rows))
		rows++
		return isClosed(done)
	})
	apptest.Must(t, err)
	if err := old.Failure(); !errors.Is(err, streams.ErrFenced) {
		t.Errorf("the old application ended with %v", err)
	}
	s.insert(strconv.Itoa(rows))
	want := numbers(0, rows+1)
	got := kafkatest.ReadUntil(t, s.Brokers, s.Out, func(read []*kgo.Record) bool { return slices.Contains(values(read), want[rows]) })
	apptest.Equal(t, values(got), want)
	apptest.Equal(t, relayOf(shadow).Relaying, true)
}
