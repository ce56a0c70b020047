package runtime

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

const (
	// purgeFailures is how many failures in a row are more than a change of leaders.
	purgeFailures = 3
	// purgeReminder paces the warnings, and the attempts after a refusal.
	purgeReminder = time.Hour
)

// purger deletes the records of repartition topics, never past an offset whose commit
// Kafka has confirmed. Any goroutine may note commits, and one purges.
type purger struct {
	cluster *cluster.Cluster

	failures         int
	warnAt, resumeAt time.Time

	mu        sync.Mutex
	committed kadm.Offsets
}

func newPurger(c *cluster.Cluster) *purger { return &purger{cluster: c, committed: kadm.Offsets{}} }

func (p *purger) noteCommitted(spec topology.Task, offsets []task.Offset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, input := range spec.Inputs {
		if topic := input.Repartition(); topic != nil && !topic.ForSink {
			p.committed.AddOffset(input.Topic, input.Partition, offsets[i].At, -1)
		}
	}
}

// allow takes a committed offset of a sink's topic, once no backup of the sink needs the records before it.
func (p *purger) allow(tp record.TopicPartition, before int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.committed.AddOffset(tp.Topic, tp.Partition, before, -1)
}

func (p *purger) purge(ctx context.Context, now time.Time) {
	if now.Before(p.resumeAt) || ctx.Err() != nil {
		return
	}
	p.mu.Lock()
	offsets := p.committed
	p.committed = kadm.Offsets{}
	p.mu.Unlock()
	if len(offsets) == 0 {
		return
	}
	responses, err := p.cluster.Admin.DeleteRecords(ctx, offsets)
	err = errors.Join(err, responses.Error())
	if err == nil {
		p.failures = 0
		return
	}
	p.mu.Lock()
	offsets.Each(p.committed.Add) // It keeps the later of two.
	p.mu.Unlock()
	if warning := p.failed(ctx, err, now); warning != "" && !now.Before(p.warnAt) {
		p.warnAt = now.Add(purgeReminder)
		p.cluster.Logger.Warn(warning, zap.Strings("topics", slices.Sorted(maps.Keys(offsets))), zap.Error(err))
	}
}

// failed returns the warning for a failure, or nothing if it may soon pass.
func (p *purger) failed(ctx context.Context, err error, now time.Time) string {
	p.failures++
	switch {
	case errors.Is(err, kerr.UnsupportedVersion) || p.cluster.Lacks(ctx, kmsg.DeleteRecords):
		p.resumeAt = now.Add(purgeReminder)
		return "the brokers do not take DeleteRecords, so repartition topics will grow: give them a retention"
	case cluster.PermanentErrorHint(err) != "":
		p.resumeAt = now.Add(purgeReminder)
		return "not allowed to purge repartition topics, so they will grow: grant Delete on them, or give them a retention"
	case p.failures >= purgeFailures:
		return "DeleteRecords keeps failing, so repartition topics grow: if that lasts, give them a retention"
	}
	return ""
}
