package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/provision"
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
	// A change must be seen twice in a row, since one broker's view can lag just after it starts.
	changesSeen := 0
	for wake.Sleep(ctx, m.config.MaintenanceInterval>>(2*changesSeen)) {
		bounded, cancel := context.WithTimeout(ctx, maintenanceTimeout)
		change := m.topicChange(bounded)
		if change == nil {
			changesSeen = 0
		} else {
			changesSeen++
		}
		if changesSeen > 1 {
			cancel()
			m.fail(fmt.Errorf("%w: %w", errRestart, change))
			return
		}
		m.resources.purger.purge(bounded, time.Now())
		cancel()
		m.resources.destinations.forgetRouted()
		if err := m.removeUnused(); err != nil {
			m.config.Logger.Warn("cannot remove unused state", zap.Error(err))
		}
	}
}

// removeUnused closes the stores that the last instance kept for tasks which have not come back, and
// deletes those that have long been away.
func (m *maintenance) removeUnused() error {
	if !m.tasks.isAssigned() {
		return nil // Any of them may be about to be wanted.
	}
	return errors.Join(m.resources.disk.Kept.Close(), m.tasks.removeUnassigned(m.config.CleanupDelay))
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
