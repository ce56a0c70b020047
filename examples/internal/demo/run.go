package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
)

const pollInterval = 50 * time.Millisecond

// Run runs a topology until it has committed all that was sent, through every
// repartition, and then until done, if given, returns true. It may be called again.
func (d *Demo) Run(
	ctx context.Context, topo *streams.Topology, done func(streams.Counts) bool, options ...streams.Option,
) (streams.Counts, error) {
	dir, err := os.MkdirTemp("", "millrace-demo-")
	if err != nil {
		return streams.Counts{}, err
	}
	defer os.RemoveAll(dir)
	own := []streams.Option{streams.Brokers(d.Brokers), streams.StateDir(dir), streams.Logger(d.logger)}
	app, err := streams.New(d.ID, topo, append(own, options...)...)
	err = errors.Join(err, d.Flush(ctx))
	if err != nil {
		return streams.Counts{}, err
	}
	running, stop := context.WithCancel(ctx)
	waited := make(chan error, 1)
	go func() {
		defer stop()
		waited <- d.await(running, app, (*topology.Handle)(topo).Plan(), done)
	}()
	err = app.Run(running)
	stop()
	if waitErr := <-waited; err == nil {
		err = waitErr
	}
	return app.Status().Counts, err
}

func (d *Demo) await(ctx context.Context, app *streams.App, plan *topology.Plan, done func(streams.Counts) bool) error {
	reportedAt := time.Now()
	wait := func(holds func() (bool, error)) error {
		for {
			if ok, err := holds(); ok || err != nil {
				return err
			}
			if time.Since(reportedAt) > time.Second {
				status := app.Status()
				reportedAt = time.Now()
				fmt.Fprintf(d.progress, "%s: %d records processed\n", status.State, status.Counts.Processed)
			}
			select {
			case <-time.After(pollInterval):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	if err := wait(func() (bool, error) { return app.Ready() == nil, nil }); err != nil {
		return err
	}
	catalog, err := provision.Survey(ctx, d.cluster, provision.Application{ID: d.ID, Plan: plan})
	if err != nil {
		return err
	}
	var inputs []record.TopicPartition
	for _, g := range plan.Subtopologies {
		if !g.Global {
			inputs = append(inputs, catalog.InputPartitions(g)...)
		}
	}
	// Each pass commits what the one before it wrote to a repartition topic.
	drain := func() error {
		for range len(plan.Repartitions) + 1 {
			ends, err := d.cluster.Offsets(ctx, cluster.End, inputs)
			if err == nil {
				err = wait(func() (bool, error) { return d.committedPast(ctx, ends) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := drain(); err != nil || done == nil {
		return err
	}
	return errors.Join(wait(func() (bool, error) { return done(app.Status().Counts), nil }), drain())
}

func (d *Demo) committedPast(ctx context.Context, ends map[record.TopicPartition]int64) (bool, error) {
	committed, err := d.cluster.Committed(ctx, d.ID, slices.Collect(maps.Keys(ends)), false)
	for tp, end := range ends {
		if committed[tp].At < end {
			return false, err
		}
	}
	return true, err
}
