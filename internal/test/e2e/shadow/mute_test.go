package shadow

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
	"github.com/millrace/millrace/streams/metrics"
	"github.com/millrace/millrace/streams/query"
)

func wantStored(t *testing.T, in *apptest.Instance, key, want string) {
	t.Helper()
	store, err := query.From(in.App).KeyValue[string, string]("joined")
	apptest.Must(t, err)
	in.Until("the store to hold "+want, func() bool {
		got, _, err := store.Get(t.Context(), key)
		return err == nil && got == want
	})
}

func gather(t *testing.T, app *streams.App, name string) (total float64) {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(app))
	families, err := registry.Gather()
	apptest.Must(t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name {
				total += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return total
}

func TestTheRecordKeepsAShadowMutedThroughRestartsAndResets(t *testing.T) {
	blue := apptest.NewSite(t, 1)
	green := beside(blue)
	old := blue.Start(joining(blue))
	blue.Send("a", "a")
	blue.Drained(old, blue.In)
	apptest.Equal(t, old.Status().Shadow, nil)

	first := green.Start(joining(green), streams.Shadow(blue.ID))
	wantStored(t, first, "a", "aa")
	apptest.Equal(t, first.Status().Shadow, &streams.ShadowStatus{Of: blue.ID, Muted: true})
	apptest.Equal(t, first.Status().Counts.Muted, map[string]int64{blue.Out: 2})
	apptest.Equal(t, gather(t, first.App, "millrace_muted"), 1)
	apptest.Equal(t, gather(t, first.App, "millrace_records_muted_total"), 2)
	first.Stop()

	blue.Send("a")
	second := green.Start(joining(green))
	wantStored(t, second, "a", "aaa")
	apptest.Equal(t, second.Muted(), true)
	second.Stop()

	reset, err := admin.PlanReset(t.Context(), green.App(joining(green)), admin.ResetOptions{To: admin.Start()})
	apptest.Must(t, err)
	apptest.Must(t, reset.Apply(t.Context()))
	wantStored(t, green.Start(joining(green)), "a", "aaa")
	apptest.Equal(t, barsFirstRelease(green), true)
	blue.Drained(old, blue.In)
	apptest.Equal(t, output(blue), []string{"a", "aa", "aaa"})
}

func TestALiveSavepointIsRestoredAsAShadow(t *testing.T) {
	blue := apptest.NewSite(t, 1)
	green := beside(blue)
	old := blue.Start(joining(blue))
	blue.Send("a", "a")
	blue.Drained(old, blue.In)
	dir, brokers := filepath.Join(t.TempDir(), "saved"), "--brokers="+strings.Join(blue.Brokers, ",")
	_, err := blue.Execute(cli.Command(blue.ID, joining(blue)), "savepoint", "create", "--live", dir, brokers, "--state-dir", t.TempDir())
	apptest.Must(t, err)
	blue.Send("a")
	_, err = green.Execute(cli.Command(green.ID, joining(green)), "savepoint", "restore", dir, "--shadow", blue.ID, "--yes", brokers)
	apptest.Must(t, err)

	shadow := green.Start(joining(green))
	wantStored(t, shadow, "a", "aaa")
	apptest.Equal(t, shadow.Status().Counts.Muted, map[string]int64{blue.Out: 1})
	blue.Drained(old, blue.In)
	apptest.Equal(t, output(blue), []string{"a", "aa", "aaa"})
}

func TestAShadowThatWouldGoWrongIsRefused(t *testing.T) {
	blue := apptest.NewSite(t, 1)
	old := blue.Start(joining(blue))
	blue.Send("a")
	blue.Drained(old, blue.In)
	refusal := func(s *apptest.Site, topology *streams.Topology, of string) error {
		return s.Start(topology, streams.Shadow(of)).Failure()
	}
	green := beside(blue)
	apptest.WantError(t, refusal(green, joining(green), green.ID), "a shadow of itself")
	apptest.WantError(t, refusal(green, joining(green), blue.ID+"x"), "there is no application", "correct the id")
	middle := blue.Topic("middle", 1)
	through := build(t, func(b *streams.Builder) {
		b.Stream(text(blue.In)).To(text(middle))
		b.Stream(text(middle)).To(text(blue.Out))
	})
	apptest.WantError(t, refusal(green, through, blue.ID), middle, "reads it back", "Repartition")
	apptest.Equal(t, green.Topics().Has(green.ID+"-meta"), false)

	// The old application reads this one too, so each of its records is processed on one side of the cut.
	retrying := build(t, func(b *streams.Builder) { b.Stream(text(blue.In)).To(text(blue.In)) })
	shadow := green.Start(retrying, streams.Shadow(blue.ID))
	green.Drained(shadow, blue.In)
	apptest.Equal(t, shadow.Status().Counts.Muted, map[string]int64{blue.In: 1})
	apptest.WantError(t, refusal(green, retrying, "other"), "began as a shadow of", blue.ID)
	apptest.WantError(t, refusal(blue, joining(blue), green.ID), "deployed with its outputs on")
}
