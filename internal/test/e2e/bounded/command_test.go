package bounded_test

import (
	"bytes"
	"encoding/json/v2"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
	"github.com/millrace/millrace/streams/metrics"
)

func run(s *apptest.Site, args ...string) (string, error) {
	var out bytes.Buffer
	cmd := cli.Command(s.ID, minutely(s))
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	cmd.SetArgs(append([]string{"run", "--brokers", strings.Join(s.Brokers, ","), "--state-dir", s.T.TempDir()}, args...))
	err := cmd.ExecuteContext(s.T.Context())
	return out.String(), err
}

func TestRunUntil(t *testing.T) {
	s := apptest.NewSite(t, 1)
	send(s, dated(s.In, 0, "k", "x", 10), dated(s.In, 0, "k", "x", 70), dated(s.In, 0, "k", "x", 130), dated(s.In, 0, "k", "x", 190))
	out, err := run(s, "--until", second(100).Format(time.RFC3339), "--json")
	apptest.Must(t, err)
	var result struct {
		Offsets   []admin.Offset `json:"offsets"`
		Processed int64          `json:"processed"`
	}
	apptest.Must(t, json.Unmarshal([]byte(out), &result))
	apptest.Equal(t, result.Offsets, []admin.Offset{{Topic: s.In, Offset: 2}})
	apptest.Equal(t, result.Processed, 4)
	apptest.Equal(t, results(s, s.Out), []string{"x@0=1"})

	out, err = run(s, "--until", s.In+":0=3")
	apptest.Must(t, err)
	if !strings.Contains(out, "Reached the bound") || !strings.Contains(strings.Join(strings.Fields(out), " "), s.In+" 0 3") {
		t.Fatalf("it printed:\n%s", out)
	}
	_, err = run(s, "--until", "end", "--close-windows")
	apptest.Must(t, err)
	apptest.Equal(t, results(s, s.Out), []string{"x@0=1", "x@120=1", "x@180=1", "x@60=1"})

	for until, want := range map[string]string{
		"": "give end", "2026-01-31": "with its zone", "t=1": "is not topic:partition=offset", "t:0=-1": "is not", "t:0=1,t:0=2": "twice",
	} {
		_, err := run(s, "--until", until)
		apptest.WantError(t, err, want)
	}
	_, err = run(s, "--close-windows")
	apptest.WantError(t, err, "--until")
}

func TestMetricsShowWhatIsLeft(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in := s.Start(copying(s), streams.StopAtOffsets(map[string]map[int32]int64{s.In: {0: 2}}))
	registry := prometheus.NewPedanticRegistry()
	apptest.Must(t, registry.Register(metrics.NewCollector(in.App)))
	sum := func(name string) (total float64) {
		families, err := registry.Gather()
		apptest.Must(t, err)
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if family.GetName() == name {
					total += metric.GetGauge().GetValue()
				}
			}
		}
		return total
	}
	in.Until("two offsets to be left", func() bool { return sum("millrace_bound_left_offsets") == 2 })
	apptest.Equal(t, sum("millrace_bound_drained"), 0)
	s.Send("a", "b")
	finish(t, in)
	apptest.Equal(t, sum("millrace_bound_drained"), 1)
}
