package shadow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

func planCutover(t *testing.T, shadow *apptest.Instance, tables ...admin.WriteOut) *admin.CutoverPlan {
	t.Helper()
	plan, err := admin.PlanCutover(t.Context(), shadow.App, admin.CutoverOptions{WriteOut: tables})
	apptest.Must(t, err)
	return plan
}

// changes lists each key's records in order, with "-" for a tombstone, and only the start of each value.
type changes map[string]string

func (c changes) add(key, value string, deleted bool) {
	if deleted {
		value = "-"
	}
	c[key] += value[:min(len(value), 3)] + " "
}

func changesIn(s *apptest.Site, topic string) changes {
	found := changes{}
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, topic) {
		found.add(string(r.Key), string(r.Value), r.Value == nil)
	}
	return found
}

func TestACorrectionReachesATopicAndASinkOnceThroughKills(t *testing.T) {
	// The rows take several commits. The new release drops every tenth key.
	const rows = 6000
	padding := strings.Repeat(".", 1000)
	blue := apptest.NewSite(t, 2)
	green := beside(blue)
	database := &testutil.Sink[string, string]{}
	var running atomic.Pointer[apptest.Instance]
	var kills, passed atomic.Int32
	errKilled := errors.New("killed")
	release := func(name string, tasks int, keep func(key, value string) bool) *streams.Topology {
		return build(t, func(b *streams.Builder) {
			table := b.Stream(text(blue.In)).Filter(keep).MapValues(func(v string) string { return name + v }).
				Repartition("spread", streams.Partitions(tasks)).ToTable("rows")
			table.ToSink("database", database)
			table.ToStream().FilterRecords(func(ctx context.Context, _ streams.Record[string, string]) (bool, error) {
				if name == "b" || streams.Muted(ctx) || passed.Add(1)%100 != 0 || kills.Load() == 2 {
					return true, nil
				}
				// The instance dies with some rows committed, and others not.
				if running.Load().Status().Counts.WrittenOut["rows"] > 0 {
					return false, errKilled
				}
				return true, nil
			}).To(text(blue.Out))
		})
	}
	fixed := release("g", 3, func(key, _ string) bool { return !strings.HasSuffix(key, "0") })
	var input []*kgo.Record
	want := changes{}
	for i := range rows {
		key := fmt.Sprint("key-", i)
		input = append(input, kafkatest.Record(blue.In, key, "1"+padding))
		want[key] = "b1. g1. "
		if i%10 == 0 {
			want[key] = "b1. - "
		}
	}
	kafkatest.Produce(t, blue.Brokers, input...)
	old := blue.Start(release("b", 2, func(_, _ string) bool { return true }))
	blue.Drained(old, blue.In)
	dir := streams.StateDir(t.TempDir())
	running.Store(green.Start(fixed, streams.Shadow(blue.ID), dir))
	green.Drained(running.Load(), blue.In)

	plan := planCutover(t, running.Load(), admin.WriteOut{Table: "rows", Correct: true})
	apptest.Equal(t, plan.WriteOut, []admin.WriteOut{
		{Table: "rows", Output: blue.Out, Correct: true}, {Table: "rows", Output: "database", Correct: true},
	})
	applied := make(chan error, 1)
	go func() {
		_, err := plan.Apply(t.Context())
		applied <- err
	}()
	apptest.WantError(t, running.Load().Failure(), errKilled.Error())
	// It must wait for the write-out, wherever its key comes in that.
	kafkatest.Produce(t, blue.Brokers, kafkatest.Record(blue.In, "key-999", "2"))
	want["key-999"] += "g2 "
	kills.Add(1)
	running.Store(green.Start(fixed, dir))
	apptest.WantError(t, running.Load().Failure(), errKilled.Error())
	kills.Add(1)
	last := green.Start(fixed, streams.Shadow(blue.ID)) // It has no disk.
	apptest.Must(t, <-applied)
	green.Drained(last, blue.In, green.ID+"-spread-repartition", green.ID+"-database-sink")
	last.Until("the end of the write-out to be recorded", func() bool { return len(last.Status().Shadow.WritingOut) == 0 })
	apptest.Equal(t, last.Muted(), false)
	last.Until("the first release to be let in again", func() bool { return !barsFirstRelease(green) })

	inDatabase := changes{}
	for _, r := range database.Records() {
		inDatabase.add(r.Key, r.Value, r.NullValue)
	}
	for name, got := range map[string]changes{"topic": changesIn(blue, blue.Out), "sink": inDatabase} {
		if !maps.Equal(got, want) {
			t.Errorf("the %s is wrong", name)
			apptest.Equal(t, got, want)
		}
	}
}

func TestAWriteOutFillsANewOutputAndNoResetRepeatsIt(t *testing.T) {
	blue := apptest.NewSite(t, 2)
	green := beside(blue)
	added := blue.Topic("added", 1)
	release := func(outputs ...string) *streams.Topology {
		return build(t, func(b *streams.Builder) {
			rows := b.Table("rows", text(blue.In)).ToStream()
			for _, output := range outputs {
				rows.To(text(output))
			}
		})
	}
	old := blue.Start(release(blue.Out))
	blue.Send("a", "b", "c")
	blue.Drained(old, blue.In)
	// It never records the end of the write-out, so only the reset can void that.
	shadow := green.Start(release(blue.Out, added), streams.Shadow(blue.ID), streams.MaintenanceInterval(time.Hour))
	green.Drained(shadow, blue.In)
	_, err := admin.PlanCutover(t.Context(), shadow.App, admin.CutoverOptions{WriteOut: []admin.WriteOut{{Table: "row"}}})
	apptest.WantError(t, err, `those that can be are ["rows"]`)
	_, err = planCutover(t, shadow, admin.WriteOut{Table: "rows", Output: added, Correct: true}).Apply(t.Context())
	apptest.Must(t, err)
	shadow.Stop()

	reset, err := admin.PlanReset(t.Context(), green.App(release(blue.Out, added)), admin.ResetOptions{To: admin.End()})
	apptest.Must(t, err)
	apptest.Must(t, reset.Apply(t.Context()))
	blue.Send("d")
	green.Drained(green.Start(release(blue.Out, added), streams.Shadow(blue.ID)), blue.In)
	want := changes{"a": "a ", "b": "b ", "c": "c ", "d": "d "}
	apptest.Equal(t, changesIn(blue, added), want)
	apptest.Equal(t, changesIn(blue, blue.Out), want)
}
