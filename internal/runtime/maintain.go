package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// maintenanceTimeout bounds periodic work that an outage holds up. The next interval tries again.
const maintenanceTimeout = 10 * time.Second

// maintenance is the goroutine that watches an instance's topics, purges its repartition
// topics, and removes state that it no longer needs.
type maintenance struct {
	config    *Config
	resources *resources
	tasks     *taskManager
	fail      func(error)
}

func (m *maintenance) run(ctx context.Context) {
	mayPurge := true
	// A change must be seen twice in a row, since one broker's view can lag just after it starts.
	changesSeen := 0
	for sleep(ctx, m.config.MaintenanceInterval>>(2*changesSeen)) {
		bounded, cancel := context.WithTimeout(ctx, maintenanceTimeout)
		change := m.topicChange(bounded)
		if change == nil {
			changesSeen = 0
		} else {
			changesSeen++
		}
		if changesSeen > 1 {
			m.fail(fmt.Errorf("%w: %w", errRestart, change))
		}
		if mayPurge {
			mayPurge = m.resources.purger.purge(bounded)
		}
		cancel()
		m.resources.destinations.forgetRouted()
		if err := m.tasks.removeUnassigned(m.config.CleanupDelay); err != nil {
			m.config.Logger.Warn("cannot remove unused state", zap.Error(err))
		}
	}
}

// topicChange returns how the topics differ from the catalog, or nil.
func (m *maintenance) topicChange(ctx context.Context) error {
	now, err := provision.Survey(ctx, m.resources.cluster, m.config.Application)
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return err
	case !maps.Equal(now.Topics, m.resources.catalog.Topics):
		return errors.New("a topic has been added, deleted or resized")
	}
	return nil
}

// purger deletes the records of repartition topics, never past an offset whose commit
// Kafka has confirmed. It is safe for concurrent use.
type purger struct {
	cluster *cluster.Cluster

	mu        sync.Mutex
	committed kadm.Offsets
}

func newPurger(c *cluster.Cluster) *purger { return &purger{cluster: c, committed: kadm.Offsets{}} }

func (p *purger) noteCommitted(spec topology.Task, offsets []task.Offset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, input := range spec.Inputs {
		if input.Sources[0].Source.Repartition != nil {
			p.committed.AddOffset(input.Topic, input.Partition, offsets[i].At, -1)
		}
	}
}

// purge reports whether it is worth trying again.
func (p *purger) purge(ctx context.Context) bool {
	p.mu.Lock()
	offsets := p.committed
	p.committed = kadm.Offsets{}
	p.mu.Unlock()
	if len(offsets) == 0 {
		return true
	}
	responses, err := p.cluster.Admin.DeleteRecords(ctx, offsets)
	err = errors.Join(err, responses.Error())
	if cluster.PermanentErrorHint(err) != "" {
		p.cluster.Logger.Warn("not allowed to purge repartition topics, so they will grow: grant Delete on them, or give them a retention",
			zap.Error(err))
		return false
	} else if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		offsets.Each(p.committed.Add) // It keeps the later of two.
	}
	return true
}
