package bounded_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/lease"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
)

// commander gives a running application orders, as a command does.
type commander struct {
	t         *testing.T
	cluster   *cluster.Cluster
	catalog   *provision.Catalog
	operation *lease.Operation
}

func newCommander(s *apptest.Site, built *streams.Topology) *commander {
	t := s.T
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(s.Brokers...)}, kafkatest.Timeout, zap.NewNop())
	apptest.Must(t, err)
	t.Cleanup(c.Close)
	catalog, err := provision.Survey(t.Context(), c, provision.Application{ID: s.ID, Plan: (*topology.Handle)(built).Plan()})
	apptest.Must(t, err)
	return &commander{t: t, cluster: c, catalog: catalog}
}

func (c *commander) look() (partitions []orders.Partition) {
	inputs := c.catalog.AllInputs()
	committed, err := c.cluster.Committed(c.t.Context(), c.catalog.Layout.App, inputs, false)
	apptest.Must(c.t, err)
	ends, err := c.cluster.Offsets(c.t.Context(), cluster.End, inputs)
	apptest.Must(c.t, err)
	for _, tp := range inputs {
		partitions = append(partitions, orders.Partition{
			TopicPartition: tp, Internal: c.catalog.Layout.IsInternal(tp.Topic),
			Committed: committed[tp].At, Metadata: committed[tp].Metadata, End: ends[tp],
		})
	}
	return partitions
}

// order gives an order, and waits until it has been obeyed.
func (c *commander) order(step meta.Step, bound meta.Cut, clocks orders.Clocks) (report orders.Report) {
	c.t.Helper()
	ctx := c.t.Context()
	if c.operation == nil {
		log, err := lease.Open(ctx, c.cluster, c.catalog.Layout.App)
		apptest.Must(c.t, err)
		c.operation, err = lease.Begin(ctx, log, meta.Order{Purpose: meta.ForSavepoint, Step: meta.Prepare, LeaseMillis: 60_000})
		apptest.Must(c.t, err)
		c.t.Cleanup(c.operation.Close)
	}
	apptest.Must(c.t, c.operation.Next(ctx, step, bound, clocks))
	given := c.operation.Order()
	kafkatest.Eventually(c.t, "the tasks to "+string(step), func() bool {
		report = orders.Check(given.ForTasks(), c.look())
		return report.WaitsFor == ""
	})
	return report
}

func (c *commander) release() {
	_, err := c.operation.Release(c.t.Context(), "")
	apptest.Must(c.t, err)
	c.operation.Close()
	c.operation = nil
}

// reached returns the first second of which no record has been processed, nor any later one.
func (s *shop) reached(look []orders.Partition) (second int) {
	for at, r := range s.records {
		processed := func(p orders.Partition) bool {
			return p.Topic == r.Topic && p.Partition == r.Partition && r.Offset < p.Committed
		}
		if slices.ContainsFunc(look, processed) {
			second = at + 1
		}
	}
	return second
}

func (s *shop) cutAt(second int) meta.Cut {
	cut := meta.Cut{}
	for topic, offsets := range s.offsetsAt(second) {
		for partition := range int32(shopPartitions) {
			cut[topic] = append(cut[topic], offsets[partition])
		}
	}
	return cut
}

func TestOrdersThatAreWithdrawnChangeNoResult(t *testing.T) {
	s := newShop(t, rand.New(rand.NewPCG(*firstSeed, 1)))
	want, wantOwed := s.unbroken(shopSeconds)
	in := s.Start(s.topology(), streams.StopAtEnd(), streams.CloseWindowsAtStop(), streams.InputRate(20))
	in.Until("the first records", func() bool { return in.Status().Counts.Processed > 10 })
	c := newCommander(s.Site, s.topology())
	for range 3 {
		c.order(meta.Hold, nil, nil)
		c.order(meta.Halt, nil, nil)
		processed := in.Status().Counts.Processed
		c.release()
		in.Until("more records", func() bool { return in.Status().Counts.Processed > processed+10 })
	}
	c.order(meta.Hold, nil, nil)
	stop := min(s.reached(c.look())+40, shopSeconds)
	apptest.Must(t, in.SetInputRate(0))
	drained := c.order(meta.Drain, s.cutAt(stop), nil)
	apptest.Equal(t, c.order(meta.Halt, s.cutAt(stop), nil).State, drained.State)
	s.wantStoppedAt(stop, want)
	c.release()
	finish(t, in)
	apptest.Equal(t, results(s.Site, s.Out), want)
	apptest.Equal(t, rows(s.Site, s.owed), wantOwed)
}

func TestAlignedClocksReleaseTheSameWindowsWithOtherPartitionCounts(t *testing.T) {
	ahead := apptest.NewSite(t, 2)
	behind := apptest.SiteOn(t, ahead.Brokers, 2)
	send(ahead, dated(ahead.In, 0, "k", "x", 1), dated(ahead.In, 0, "k", "y", 12), dated(ahead.In, 1, "k", "z", 15))
	twoStages := func(out string, partitions int) *streams.Topology {
		return build(t, func(b *streams.Builder) {
			spread := b.Stream(text(ahead.In)).Repartition("spread", streams.Partitions(partitions))
			countByValue("minutes", countByValue("seconds", spread, 10*time.Second), time.Minute).To(text(out))
		})
	}
	finish(t, ahead.Start(twoStages(ahead.Out, 1), streams.StopAtEnd(), streams.CloseWindowsAtStop()))
	apptest.Equal(t, results(ahead, ahead.Out), []string{"1@0=3"})
	closed := newCommander(ahead, twoStages(ahead.Out, 1)).look()

	behind.Start(twoStages(behind.Out, 3)).Runs(11)
	c := newCommander(behind, twoStages(behind.Out, 3))
	cut := meta.Cut{ahead.In: {2, 1}}
	c.order(meta.Drain, cut, nil)
	apptest.Equal(t, results(behind, behind.Out), nil)
	clocks := orders.Align(c.catalog.Layout, closed, c.look())
	apptest.Equal(t, len(clocks), 2)
	c.order(meta.Drain, cut, clocks)
	apptest.Equal(t, results(behind, behind.Out), []string{"1@0=3"})
	apptest.Equal(t, orders.Align(c.catalog.Layout, closed, c.look()), nil)
}
