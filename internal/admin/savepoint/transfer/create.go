// Package transfer moves an application's state from Kafka to a savepoint, and back. [Create] saves a
// stopped application, and [CreateLive] one that runs. Only streams/admin calls it.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/topology"
)

// Limits bound a transfer.
type Limits struct {
	MemoryBytes int
	// StallTimeout is how long it may make no progress.
	StallTimeout time.Duration
	// Progress may be nil.
	Progress func(operation.Progress)
}

func (l Limits) meter(ctx context.Context) *operation.Meter {
	return operation.NewMeter(ctx, l.Progress, l.StallTimeout)
}

// scanner reads whole ranges of partitions.
type scanner struct {
	cluster *cluster.Cluster
	budget  int
	meter   *operation.Meter
}

func newScanner(c *cluster.Cluster, limits Limits, meter *operation.Meter) scanner {
	return scanner{cluster: c, budget: limits.MemoryBytes / 10, meter: meter}
}

type span struct{ from, to int64 }

// scan counts a span's offsets as progress.
func (s scanner) scan(topic cluster.Topic, partition int32, span span, visit func(*record.Raw) error) error {
	if span.from >= span.to {
		return nil
	}
	// A fetcher of its own, as the last one's request may be waiting at a log's end.
	fetcher, at := fetch.New(s.cluster, s.budget), span.from
	defer fetcher.Close()
	err := fetcher.Read(s.meter.Context, topic, partition, span.from, span.to, func(r *record.Raw) error {
		passed := r.Offset - at
		at = r.Offset
		return cmp.Or(visit(r), s.meter.Add(passed))
	})
	return cmp.Or(err, s.meter.Add(span.to-at))
}

// Target is where a new savepoint goes.
type Target struct {
	savepoint.Location
	// Staging is a local directory, for a savepoint on its way to a bucket.
	Staging string
}

// capture is the making of one savepoint from a snapshot.
type capture struct {
	*snapshot
	// read visits the records in a partition's span, and counts its offsets as progress.
	read     func(topic cluster.Topic, partition int32, span span, visit func(*record.Raw) error) error
	meter    *operation.Meter
	writer   *savepoint.Writer
	scratch  *savepoint.Scratch
	manifest savepoint.Manifest
	// stored has the offsets that a sink is known to have reached, by the name of its topic.
	stored map[string][]int64
}

// Create saves a stopped application. It goes by the application's record of itself, and writes
// nothing to Kafka. The plan may be of any topology, and serves only to reach the sinks.
func Create(
	ctx context.Context, c *cluster.Cluster, app string, plan *topology.Plan, to Target, limits Limits,
) (*savepoint.Savepoint, error) {
	meter := limits.meter(ctx)
	defer meter.Close()
	if err := operation.CheckStopped(meter.Context, c, app); errors.Is(err, operation.ErrRunning) {
		return nil, fmt.Errorf("%w; or take a live savepoint", err)
	} else if err != nil {
		return nil, err
	}
	operation.AbortTransactions(meter.Context, c, app)
	snapshot, err := takeSnapshot(meter.Context, c, app)
	if err != nil {
		return nil, err
	}
	draft, err := savepoint.NewDraft(meter.Context, to.Location, to.Staging)
	if err != nil {
		return nil, err
	}
	defer draft.Close()
	x := &capture{snapshot: snapshot, read: newScanner(c, limits, meter).scan, meter: meter, writer: draft.Writer}
	x.askSinks(plan, c.Logger)
	err = x.run(c, limits, time.Now())
	// An instance that has started explains a failure best, since it purges what is being read.
	if changed := snapshot.checkCurrent(meter.Context, c); err == nil || errors.Is(changed, operation.ErrRunning) ||
		errors.Is(changed, errChanged) {
		err = changed
	}
	if err != nil {
		return nil, err
	}
	if err := meter.End(); err != nil {
		return nil, err
	}
	unhurried := operation.NewMeter(ctx, limits.Progress, 0)
	defer unhurried.Close()
	return draft.Finish(x.manifest, unhurried)
}

// run writes the files, and fills in the manifest. The caller ends the meter's stage.
func (x *capture) run(c *cluster.Cluster, limits Limits, created time.Time) error {
	x.scratch = savepoint.NewScratch(x.writer.ScratchDir(), limits.MemoryBytes, c.Logger)
	defer x.scratch.Close()
	x.manifest = savepoint.Manifest{
		Application: x.app, Cluster: c.ID, Created: created.UTC().Truncate(time.Millisecond), Inputs: x.inputs(), Redrives: x.redrives(),
	}
	var total int64
	for _, span := range x.spans {
		total += span.to - span.from
	}
	x.meter.Begin("save", total)
	return cmp.Or(x.save(), x.checkPositioned())
}

func (x *capture) save() error {
	for _, name := range slices.Sorted(maps.Keys(x.repartitions)) {
		if err := x.saveRepartition(name, x.repartitions[name]); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(x.record.Stores)) {
		part, changelog := x.record.Stores[name], x.changelogs[name]
		if part.Retired {
			continue
		}
		store := savepoint.NewStore(name, part)
		store.Partitions = changelog.Partitions
		for partition := range changelog.Partitions {
			if err := x.saveRows(&store, changelog, partition); err != nil {
				return fmt.Errorf("save partition %d of store %q: %w", partition, name, err)
			}
		}
		if err := x.checkOffsetsExist(store); err != nil {
			return err
		}
		x.manifest.Stores = append(x.manifest.Stores, store)
	}
	return nil
}

func (x *capture) saveRepartition(name string, topic cluster.Topic) error {
	saved := savepoint.Repartition{Name: name, Positions: x.positions(topic.Name), Log: savepoint.Log{Partitions: topic.Partitions}}
	if x.feedsSink(name) {
		saved.Sink = x.sinkOrigin(name, topic)
	}
	for i := range saved.Positions {
		saved.Positions[i].Offset = 0
		saved.Positions[i].LeaderEpoch = record.LeaderEpoch{}
	}
	for _, tp := range cluster.Partitions(topic) {
		err := x.writer.Write(&saved.Log, savepoint.Repartitions, name, tp.Partition, func(add func(*record.Raw) error) error {
			return x.read(topic, tp.Partition, x.spans[tp], func(r *record.Raw) error {
				if stored := x.stored[name]; stored != nil && r.Offset < stored[tp.Partition] {
					return nil
				}
				if !watermark.IsRecord(r) {
					saved.Waiting++
				}
				return add(r)
			})
		})
		if err != nil {
			return fmt.Errorf("save %s: %w", tp, err)
		}
	}
	x.manifest.Repartitions = append(x.manifest.Repartitions, saved)
	return nil
}

// saveRows keeps each key's latest record, which takes a pass through the disk.
func (x *capture) saveRows(store *savepoint.Store, changelog cluster.Topic, partition int32) error {
	span := x.spans[record.TopicPartition{Topic: changelog.Name, Partition: partition}]
	if span.from == span.to {
		return nil
	}
	table, err := x.scratch.Table()
	if err != nil {
		return err
	}
	defer table.Close()
	err = x.read(changelog, partition, span, func(r *record.Raw) error {
		if r.Key == nil {
			return fmt.Errorf("the record at offset %d of %q has no key: only the application may write to its changelogs",
				r.Offset, changelog.Name)
		}
		return table.Set(partition, r)
	})
	if err != nil {
		return err
	}
	forgetOrigin := store.KindIn(nil).ForgetOrigin
	return x.writer.Write(&store.Log, savepoint.Stores, store.Name, partition, func(add func(*record.Raw) error) error {
		return table.Each(partition, func(r *record.Raw) (err error) {
			if forgetOrigin != nil {
				// A restore numbers the records of a repartition topic afresh.
				r.Value, err = forgetOrigin(r.Value, x.isRepartition)
				if err != nil {
					return err
				}
			}
			return cmp.Or(add(r), x.meter.Add(0))
		})
	})
}

func (x *capture) isRepartition(topic string) bool {
	for name := range x.record.Repartitions {
		if topic == topology.RepartitionTopic(x.app, &topology.Repartition{Name: name}) {
			return true
		}
	}
	return false
}

// checkOffsetsExist refuses rows whose input a restore would count again.
func (x *capture) checkOffsetsExist(store savepoint.Store) error {
	fed := map[int32]bool{}
	for tp := range x.committed {
		fed[tp.Partition] = fed[tp.Partition] || store.FedBy(tp.Topic)
	}
	for _, file := range store.Files {
		if !fed[file.Partition] {
			return fmt.Errorf("partition %d of store %q has rows, but group %q has no offset there for %q, so their "+
				"input could be counted twice: the offsets have expired or been deleted; commit the right ones, or reset the application",
				file.Partition, store.Name, x.app, store.Inputs)
		}
	}
	return nil
}

// checkPositioned refuses a group that has lost all its offsets. A restore would take every input for new.
func (x *capture) checkPositioned() error {
	for name, started := range x.record.Started {
		topic, _, _ := strings.Cut(name, "/")
		if len(x.committed) == 0 && started == (meta.Started{TopicID: x.topics[topic].ID.String(), Epoch: x.record.Epoch}) {
			return fmt.Errorf("the application has run, but group %q has no offsets to save: "+
				"they have expired or been deleted; commit the right ones, or reset the application", x.app)
		}
	}
	return nil
}
