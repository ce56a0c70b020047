package relay

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Status is a snapshot of one outbox's relay in one process. Package streams describes the fields.
type Status struct {
	Table, Topic     string
	Relaying         bool
	Relayed, Retries int64
	CaughtUp         time.Time
	Err              error
}

type tracker struct {
	mu     sync.Mutex
	status Status
}

func (t *tracker) update(change func(*Status)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.status)
}

// Set is the outboxes of an application in one process. It is safe for concurrent use.
type Set struct {
	sources  []*outbox.Source
	trackers []*tracker
}

// NewSet returns a set that relays nothing yet.
func NewSet(sources []*outbox.Source) *Set {
	s := &Set{sources: sources}
	for _, source := range sources {
		s.trackers = append(s.trackers, &tracker{status: Status{Table: source.Table, Topic: source.Topic}})
	}
	return s
}

// Status returns an entry for each outbox.
func (s *Set) Status() (all []Status) {
	for _, t := range s.trackers {
		t.update(func(status *Status) { all = append(all, *status) })
	}
	return all
}

// Start runs a relay for each outbox until ctx ends. Fail hears of an error that no retry can cure.
func (s *Set) Start(ctx context.Context, config Config, running *sync.WaitGroup, fail func(error)) {
	for i, source := range s.sources {
		logger := config.Cluster.Logger.With(zap.String("outbox", source.Table), zap.String("topic", source.Topic))
		r := &relay{Config: config, source: source, status: s.trackers[i], logger: logger}
		running.Go(func() {
			if err := r.run(ctx); err != nil {
				fail(err)
			}
		})
	}
}

// Flush waits until the rows that are in the outboxes now can be read from their topics, whichever instance relays them.
func (s *Set) Flush(ctx context.Context, c *cluster.Cluster) error {
	for _, source := range s.sources {
		err := awaitCleared(ctx, c.Logger, source)
		if err == nil {
			err = awaitStable(ctx, c, source.Topic)
		}
		if err != nil {
			return placeError(source, err)
		}
	}
	return nil
}

func awaitCleared(ctx context.Context, logger *zap.Logger, source *outbox.Source) error {
	var table outbox.Table
	// target is the highest id at the first look.
	var target *int64
	look := func(ctx context.Context) (err error) {
		if table == nil {
			table, err = source.Open(ctx)
			if err != nil {
				return err
			}
		}
		lowest, highest, found, err := table.Span(ctx)
		if err != nil || !found {
			return err
		}
		if target == nil {
			target = &highest
		}
		if lowest > *target {
			return nil
		}
		return fmt.Errorf("the rows from id %d to %d have yet to be relayed", lowest, *target)
	}
	for backoff := (cluster.Backoff{}); ; {
		err := tell(ctx, look)
		if err == nil || fatal.Is(err) {
			return err
		}
		if err := backoff.Wait(ctx, logger, "empty outbox "+source.Table, err); err != nil {
			return err
		}
	}
}

// awaitStable waits for the markers of the last commit, which reach the partitions after it has been confirmed.
func awaitStable(ctx context.Context, c *cluster.Cluster, topic string) error {
	found, err := c.Topics(ctx, []string{topic})
	if err != nil {
		return err
	}
	partitions := cluster.Partitions(found[topic])
	ends, err := c.Offsets(ctx, cluster.End, partitions)
	if err != nil {
		return err
	}
	return c.Retry(ctx, "see the outbox's last rows in its topic", func() error {
		stable, err := c.Offsets(ctx, cluster.StableEnd, partitions)
		for _, partition := range partitions {
			if err == nil && stable[partition] < ends[partition] {
				err = fmt.Errorf("%s has an open transaction at offset %d", partition, stable[partition])
			}
		}
		return err
	})
}
