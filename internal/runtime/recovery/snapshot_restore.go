package recovery

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/snapshot"
	"github.com/millrace/millrace/internal/topology"
)

// mostCandidates bounds the snapshots that a task tries before it turns to its changelogs.
const mostCandidates = 4

// snapshotRestore finds and downloads a snapshot that is worth more than a task's local files. It belongs to
// the task's supervisor. It only chooses: the files that it brings are then proved like any others.
type snapshotRestore struct {
	shared     *Snapshots
	engine     *bytestore.Engine
	judge      Judge
	spec       topology.Task
	archive    *snapshot.Archive
	downloader *snapshot.Downloader
	// distrust takes the reason for which a snapshot has been passed over.
	distrust func(error)
	logger   *zap.Logger
}

// passedOver is why one snapshot cannot be used. An older one may do.
type passedOver struct{ error }

// noSnapshot is why none can be.
type noSnapshot struct{ error }

// fetch returns the snapshot that is now in the downloader's directory, or nil if the task
// is to go on from its local files. An error is Kafka's or the context's, and never the bucket's.
func (r *snapshotRestore) fetch(ctx context.Context, local bytestore.Summary) (*snapshot.Manifest, error) {
	if r.holdsUnloggedRows(local) {
		return nil, nil
	}
	standing, err := r.judge.Assess(ctx, r.spec, local)
	// Files that show a truncation stay, since the recovery must see them to refuse a changelog that has lost commits.
	if err != nil || len(standing.Rebuilt) == 0 || standing.Truncated {
		return nil, err
	}
	m, err := r.fetchNewest(ctx, standing)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if cause, found := errors.AsType[noSnapshot](err); found {
		r.fallBack(cause.error)
		return nil, nil
	}
	return m, err
}

// holdsUnloggedRows reports whether the local files may have rows that nothing else could bring back.
func (r *snapshotRestore) holdsUnloggedRows(local bytestore.Summary) bool {
	unlogged := func(store bytestore.Spec) bool { return !store.InMemory && store.Changelog == "" }
	return len(local.Checkpoint.Inputs) > 0 && slices.ContainsFunc(r.spec.Stores, unlogged)
}

func (r *snapshotRestore) fallBack(cause error) {
	r.logger.Warn("no snapshot can be used; rebuilding from the changelog",
		zap.Stringer("bucket", r.shared.config.Bucket), zap.Error(cause))
	r.shared.locked(func() {
		r.shared.counts.Fallbacks++
		r.shared.counts.LastError = fmt.Sprintf("task %s: %v", r.spec.ID, cause)
	})
}

func (r *snapshotRestore) fetchNewest(ctx context.Context, local Standing) (*snapshot.Manifest, error) {
	asked := time.Now()
	select {
	case r.shared.downloading <- struct{}{}:
		defer func() { <-r.shared.downloading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// Or each task in the queue would wait out the silence in its turn.
	silent := false
	r.shared.locked(func() { silent = r.shared.silentAt.After(asked) })
	if silent {
		return nil, noSnapshot{snapshot.ErrNoAnswer}
	}
	entries, err := r.archive.Manifests(ctx)
	if err != nil {
		return nil, r.classify(err)
	}
	problem := errors.New("the bucket has no snapshot of the task")
	for i, entry := range entries[:min(len(entries), mostCandidates)] {
		m, err := r.try(ctx, entry, local)
		skipped, found := errors.AsType[passedOver](err)
		if !found || ctx.Err() != nil {
			return m, err
		}
		r.distrust(skipped.error)
		r.logger.Warn("a snapshot cannot be used", zap.Int64("sequence", entry.Sequence), zap.Error(skipped.error))
		if i == 0 {
			problem = fmt.Errorf("the newest snapshot: %w", skipped.error)
		}
	}
	return nil, noSnapshot{problem}
}

func (r *snapshotRestore) try(ctx context.Context, entry snapshot.Entry, local Standing) (*snapshot.Manifest, error) {
	m, err := r.archive.Read(ctx, entry.Name)
	if err != nil {
		return nil, r.classify(err)
	}
	standing, err := r.judge.Assess(ctx, r.spec, m.State)
	if err != nil {
		return nil, err
	}
	spared := func(store string) bool { return !slices.Contains(standing.Rebuilt, store) }
	if !slices.ContainsFunc(local.Rebuilt, spared) {
		return nil, passedOver{errors.New(standing.Reason)}
	}
	if standing.Tail > local.Tail {
		return nil, nil // The other stores are further on in the local files.
	}
	began := time.Now()
	if err := r.downloader.Download(ctx, m); err != nil {
		return nil, r.classify(err)
	}
	summary, err := r.engine.Summarize(r.downloader.Dir())
	if err != nil {
		return nil, passedOver{fmt.Errorf("its files cannot be opened: %w", err)}
	}
	if !reflect.DeepEqual(summary, m.State) {
		return nil, passedOver{errors.New("its files are not those that its manifest describes")}
	}
	r.logger.Info("downloaded a snapshot", zap.Int64("sequence", entry.Sequence), zap.Time("taken", time.UnixMilli(m.Taken)),
		zap.Int64("bytes", m.Bytes()), zap.Duration("took", time.Since(began)), zap.Int64("offsets_to_replay", standing.Tail))
	return m, nil
}

// classify takes an error of the bucket's, or of the disk that a download goes to.
func (r *snapshotRestore) classify(err error) error {
	if snapshot.IsUnusable(err) {
		return passedOver{err}
	}
	if errors.Is(err, snapshot.ErrNoAnswer) {
		r.shared.locked(func() { r.shared.silentAt = time.Now() })
	}
	return noSnapshot{err}
}
