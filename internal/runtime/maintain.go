package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// choreTimeout bounds a chore that an outage holds up. The next round tries again.
const choreTimeout = 10 * time.Second

// maintain does the instance's chores at each maintenance interval.
func (in *instance) maintain() {
	in.background.Go(in.followBoard)
	in.background.Go(in.reportProgress)
	purging, changes := true, 0
	for in.sleep(in.config.MaintenanceInterval >> (2 * changes)) {
		ctx, cancel := context.WithTimeout(in.alive, choreTimeout)
		// Twice in a row, since one broker's view can lag just after it starts.
		if change := in.topicChange(ctx); change == nil {
			changes = 0
		} else {
			changes++
			if changes > 1 {
				in.fail(fmt.Errorf("%w: %w", errRestart, change))
			}
		}
		purging = purging && in.purge(ctx)
		cancel()
		in.destinations.forgetRouted()
		in.removeIdleFolders()
	}
}

// sleep reports whether the instance is still alive after a while.
func (in *instance) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return in.alive.Err() == nil
	case <-in.alive.Done():
		return false
	}
}

// topicChange returns how the topics differ from the catalog, or nil.
func (in *instance) topicChange(ctx context.Context) error {
	now, err := provision.Survey(ctx, in.cluster, in.config.Application)
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return err
	case !maps.Equal(now.Topics, in.catalog.Topics):
		return errors.New("a topic has been added, deleted or resized")
	}
	return nil
}

// notePurgeable takes offsets whose commit Kafka has confirmed.
func (in *instance) notePurgeable(spec topology.Task, offsets []task.Offset) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i, input := range spec.Inputs {
		if input.Sources[0].Source.Repartition != nil {
			in.purgeable.AddOffset(input.Topic, input.Partition, offsets[i].At, -1)
		}
	}
}

// purge deletes the committed records of repartition topics. It reports whether
// that is worth trying again.
func (in *instance) purge(ctx context.Context) bool {
	in.mu.Lock()
	offsets := in.purgeable
	in.purgeable = kadm.Offsets{}
	in.mu.Unlock()
	if len(offsets) == 0 {
		return true
	}
	responses, err := in.cluster.Admin.DeleteRecords(ctx, offsets)
	err = errors.Join(err, responses.Error())
	if cluster.PermanentErrorHint(err) != "" {
		in.logger.Warn("not allowed to purge repartition topics, so they will grow: grant Delete on them, or give them a retention",
			zap.Error(err))
		return false
	} else if err != nil {
		in.mu.Lock()
		defer in.mu.Unlock()
		offsets.Each(in.purgeable.Add) // It keeps the later of two.
	}
	return true
}

func (in *instance) removeIdleFolders() {
	var err error
	in.mu.Lock()
	for id, folder := range in.idle {
		// Without an assignment, any of them may be about to be wanted.
		if in.era != 0 && time.Since(folder.since) > in.config.CleanupDelay {
			in.logger.Info("removing the state of a task that has left", zap.Stringer("task", id))
			err = errors.Join(err, in.dir.Discard(in.dir.Task(id)))
			delete(in.idle, id)
		}
	}
	in.mu.Unlock()
	err = errors.Join(err, in.dir.EmptyTrash())
	if err != nil {
		in.logger.Warn("cannot remove unused state", zap.Error(err))
	}
}
