package runtime

import (
	"errors"
	"io/fs"
	"syscall"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// openState opens a task's stores, emptied if they are of another cluster or from
// before a reset.
func (in *instance) openState(folder string, spec topology.Task, logger *zap.Logger) (*bytestore.State, error) {
	writeBytes := in.budget.writeBytes(in.databases())
	state, err := in.engine.Open(folder, spec.Stores, writeBytes)
	if err != nil && !hopeless(err) {
		// Missing and cut files fail in many ways, and few are called corruption.
		logger.Warn("the task's files cannot be opened; rebuilding from the changelog", zap.Error(err))
		err = in.discard(folder)
		if err == nil {
			state, err = in.engine.Open(folder, spec.Stores, writeBytes)
		}
	}
	if err != nil {
		return nil, err
	}
	old := state.Checkpoint
	if old.Cluster == in.cluster.ID && old.Epoch == in.catalog.Epoch {
		return state, nil
	}
	if old.Cluster != "" {
		reason := "the application has been reset"
		if old.Cluster != in.cluster.ID {
			reason = "it belongs to another cluster"
		}
		logger.Warn("local state cannot be used; rebuilding from the changelog", zap.String("reason", reason))
	}
	// The new proof comes last, so that a crash on the way leaves the old one.
	for _, store := range state.Stores() {
		if err := state.Clear(store); err != nil {
			return nil, errors.Join(err, state.Close())
		}
	}
	state.Checkpoint = bytestore.Checkpoint{Cluster: in.cluster.ID, Epoch: in.catalog.Epoch}
	return state, nil
}

func (in *instance) databases() (count int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, s := range in.slots {
		if onDisk(s.spec) {
			count++
		}
	}
	for _, g := range in.catalog.Layout.Subtopologies {
		if g.Global {
			count++
		}
	}
	return count
}

func (in *instance) discard(folder string) error {
	return errors.Join(in.dir.Discard(folder), in.dir.EmptyTrash())
}

// hopeless reports whether an empty folder would fail just the same, or the
// folder is not ours to empty.
func hopeless(err error) bool {
	for _, cause := range []error{
		bytestore.ErrNewerFormat, fs.ErrPermission, syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS, syscall.EMFILE, syscall.ENFILE,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

func damaged(err error) bool {
	failure, ok := errors.AsType[*bytestore.Error](err)
	return ok && (failure.Corrupt || errors.Is(err, fs.ErrNotExist))
}

// logRange is what a partition holds.
type logRange struct {
	topic      cluster.Topic
	start, end int64
}

// distrust says why rows that reflect a partition up to a position cannot be
// brought up to date by reading on. It is empty if they can.
func (in *instance) distrust(p bytestore.Position, log logRange, now int64) string {
	switch {
	case p.Offset == 0:
		return ""
	case p.TopicID != log.topic.ID.String():
		return "the topic has been deleted and made again"
	case p.Offset > log.end:
		return "the state is ahead of the topic"
	case p.Offset < log.start:
		return "the topic no longer has the records that come next"
	case p.Offset < log.end && now-p.CaughtUp > in.catalog.TombstoneMillis(log.topic.Name):
		return "the state is older than the topic keeps tombstones, so it may hold deleted keys"
	}
	return ""
}
