package process_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func sayWatermark(p *place) (processor, error) {
	return func(_ context.Context, r text) error {
		if p.Watermark().IsZero() {
			return say(p, "%s: none", r.Value)
		}
		return say(p, "%s: %d", r.Value, p.Watermark().UnixMilli())
	}, nil
}

func TestTheWatermarkNeverGoesBack(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(in).Process("p", sayWatermark, streams.TrackWatermark()).To(out)
	d := start(t, b)
	d.PipeRecords(in, at(10, "a", "x"), at(30, "a", "y"))
	d.Restart()
	d.PipeRecords(in, at(20, "a", "z"))
	wantSaid(t, d, "x: 10", "y: 30", "z: 30")
}

func TestTheWatermarkWaitsForTheSlowestTaskUpstream(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(in).Repartition("one", streams.Partitions(1)).Process("p", sayWatermark, streams.TrackWatermark()).To(out)
	d := start(t, b, testutil.Partitions(2))
	const fast, slow = "a", "d"
	d.PipeRecords(in, at(100, fast, "x"))
	d.PipeRecords(in, at(10, slow, "y"))
	d.PipeRecords(in, at(200, fast, "z"))
	wantSaid(t, d, "x: none", "y: none", "z: 10")
}

func TestAWatermarkThatIsNotTrackedStopsTheApplication(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	b.Stream(in).Process("p", sayWatermark).To(out)
	apptest.WantError(t, start(t, b).TryPipeRecords(in, at(1, "a", "x")), "TrackWatermark")
}

func TestRowsHaveTheTimeOfTheirWrite(t *testing.T) {
	b := streams.NewBuilder()
	table, global := b.Table("table", textTopic("table"), streams.Versioned(time.Hour)), b.GlobalTable("rules", rules)
	store := b.KeyValueStore[string, string]("store")
	b.Stream(in).Process("p", func(p *place) (processor, error) {
		return func(_ context.Context, r text) error {
			row, inTable, err1 := p.Table(table).GetEntry(r.Key)
			rule, inGlobal, err2 := p.GlobalTable(global).GetEntry(r.Key)
			own, inStore, err3 := p.KeyValue(store).GetEntry(r.Key)
			if err := errors.Join(err1, err2, err3, p.KeyValue(store).Put(r.Key, r.Value)); err != nil {
				return err
			}
			if !inTable && !inGlobal && !inStore {
				return say(p, "zero: %v", row.Time.IsZero() && rule.Time.IsZero() && own.Time.IsZero())
			}
			return say(p, "%s@%d %s@%d %s@%d",
				row.Value, row.Time.UnixMilli(), rule.Value, rule.Time.UnixMilli(), own.Value, own.Time.UnixMilli())
		}, nil
	}, streams.Stores(table, global, store)).To(out)
	d := start(t, b)
	d.PipeRecords(in, at(1, "a", "own"))
	d.PipeRecords(textTopic("table"), at(2, "a", "row"), at(9, "a", "later"))
	d.PipeRecords(rules, at(3, "a", "rule"))
	d.Restart()
	d.PipeRecords(in, at(5, "a", ""))
	wantSaid(t, d, "zero: true", "row@2 rule@3 own@1")
}

func TestDropTombstonesKeepsEmptyValuesAndCounts(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(in).DropTombstones().To(out)
	d := start(t, b)
	d.PipeRecords(in, text{Key: "a", NullValue: true}, text{Key: "a"}, text{NullKey: true, Value: "x"})
	wantSaid(t, d, "", "x")
	apptest.Equal(t, d.Dropped("null value"), 1)
}
