// Package snapshots lists an application's snapshots from outside, and says what a task would make of each.
//
// Only package admin calls it.
package snapshots

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/storage/snapshot"
	"github.com/millrace/millrace/internal/topology"
)

// Snapshot is one line of a listing. Package admin describes the fields.
type Snapshot struct {
	Task        taskid.ID
	Sequence    int64
	Created     time.Time
	Bytes, Tail int64
	Damaged     bool
	Problem     string
}

// Options are those of a listing.
type Options struct {
	// Verify has every part read.
	Verify bool
	// Progress takes the number of tasks that are done.
	Progress func(done, total int64)
	// Timeout bounds each question to Kafka.
	Timeout time.Duration
}

type lister struct {
	options Options
	catalog *provision.Catalog
	judge   recovery.Judge
}

// List returns the snapshots by task, and newest first.
func List(ctx context.Context, c *cluster.Cluster, config runtime.Config, options Options) ([]Snapshot, error) {
	if config.Snapshots.Bucket == nil {
		return nil, errors.New("the application has no bucket for snapshots: pass streams.Snapshots, or --snapshots on the command line")
	}
	l, err := newLister(ctx, c, config, options)
	if err != nil {
		return nil, err
	}
	bucket := snapshot.NewBucket(config.Snapshots.Bucket.Store(), config.ID)
	tasks, err := bucket.Tasks(ctx, c.ID)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", config.Snapshots.Bucket, err)
	}
	var all []Snapshot
	for i, id := range tasks {
		options.Progress(int64(i), int64(len(tasks)))
		found, err := l.listTask(ctx, id, bucket.Task(c.ID, id))
		if err != nil {
			return nil, fmt.Errorf("the snapshots of task %s in %s: %w", id, config.Snapshots.Bucket, err)
		}
		all = append(all, found...)
	}
	if len(tasks) > 0 {
		options.Progress(int64(len(tasks)), int64(len(tasks)))
	}
	return all, nil
}

func newLister(ctx context.Context, c *cluster.Cluster, config runtime.Config, options Options) (*lister, error) {
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	catalog, err := provision.Survey(ctx, c, config.Application)
	if err != nil {
		return nil, err
	}
	catalog.Configs, err = c.Configs(ctx, catalog.Names())
	if err != nil {
		return nil, err
	}
	record, err := meta.Read(ctx, c, catalog.Topics[topology.MetaTopic(config.ID)])
	if err != nil {
		return nil, err
	}
	logs := &recovery.KafkaLogs{Cluster: c, Catalog: catalog}
	judge := recovery.Judge{Logs: logs, ClusterID: c.ID, ResetEpoch: record.Epoch, AtLeastOnce: config.AtLeastOnce}
	return &lister{options: options, catalog: catalog, judge: judge}, nil
}

func (l *lister) listTask(ctx context.Context, id taskid.ID, archive *snapshot.Archive) ([]Snapshot, error) {
	entries, err := archive.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	checker, err := snapshot.NewChecker(ctx, archive)
	if err != nil {
		return nil, err
	}
	var found []Snapshot
	for _, entry := range entries {
		s := Snapshot{Task: id, Sequence: entry.Sequence}
		m, err := archive.Read(ctx, entry.Name)
		if err == nil {
			err = l.examine(ctx, &s, m, checker)
		}
		if snapshot.IsUnusable(err) {
			s.Damaged = true
			s.Problem = err.Error()
		} else if err != nil {
			return nil, err
		}
		found = append(found, s)
	}
	// The task's owner may have collected some meanwhile, which looks like damage. It deletes the manifests first.
	entries, err = archive.Manifests(ctx)
	return slices.DeleteFunc(found, func(s Snapshot) bool {
		return !slices.ContainsFunc(entries, func(entry snapshot.Entry) bool { return entry.Sequence == s.Sequence })
	}), err
}

func (l *lister) examine(ctx context.Context, s *Snapshot, m *snapshot.Manifest, checker *snapshot.Checker) error {
	s.Created = time.UnixMilli(m.Taken).UTC()
	s.Bytes = m.Bytes()
	spec, problem := l.task(s.Task)
	s.Problem = problem
	if problem == "" {
		bounded, cancel := context.WithTimeout(ctx, l.options.Timeout)
		defer cancel()
		standing, err := l.judge.Assess(bounded, spec, m.State)
		if err != nil {
			return err
		}
		s.Tail = standing.Tail
		s.Problem = standing.Reason
	}
	if err := checker.CheckListed(m); err != nil || !l.options.Verify {
		return err
	}
	return checker.CheckContents(ctx, m)
}

// task returns a task whose changelogs exist, or says why there is none.
func (l *lister) task(id taskid.ID) (_ topology.Task, problem string) {
	layout := l.catalog.Layout
	for _, sub := range layout.Subtopologies {
		if sub.Global || sub.Name != id.Subtopology || id.Partition >= layout.TaskCount(sub) {
			continue
		}
		spec := layout.Task(sub, id.Partition)
		for _, store := range spec.Stores {
			if store.Changelog != "" && l.catalog.Topics[store.Changelog].Partitions <= id.Partition {
				return spec, fmt.Sprintf("store %q: its changelog does not exist", store.Name)
			}
		}
		return spec, ""
	}
	return topology.Task{}, "the topology has no such task, so nothing will delete its snapshots"
}
