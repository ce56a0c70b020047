package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/reset"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Request asks for a restore.
type Request struct {
	Limits
	App provision.Application
	// From holds the savepoint. If At is set, it holds many, and the last that was made by then is restored.
	From savepoint.Location
	At   time.Time
	// Offsets override the savepoint's.
	Offsets map[record.TopicPartition]int64
}

// Plan is what a restore will do.
type Plan struct {
	*reset.Plan
	Saved   *savepoint.Savepoint
	Changes []provision.Change
	Loads   []*Load
	Notes   []string

	request Request
	catalog *provision.Catalog
	// muted says that the restored application is a shadow.
	muted bool
	// chosen holds the offsets that the savepoint did not give, and that time may change.
	chosen        map[record.TopicPartition]int64
	subtopologies []*subtopologyPlan
}

// Muted reports whether the restored application is a shadow.
func (p *Plan) Muted() bool { return p.muted }

// Load is the filling of one internal topic.
type Load struct {
	Topic string
	savepoint.Log
	// To is the topic's number of partitions.
	To int32
	// Count leaves out watermark records, and the rows that are not restored.
	Count int64

	// interleave merges the saved partitions by time.
	interleave bool
	// route returns a record's partition, or leftOut.
	route func(from int32, r *record.Raw) (int32, error)
}

const leftOut = -1

func stay(from int32, _ *record.Raw) (int32, error) { return from, nil }

// NewPlan verifies a savepoint and works out its restore. It changes nothing.
func NewPlan(ctx context.Context, c *cluster.Cluster, request Request) (_ *Plan, err error) {
	var saved *savepoint.Savepoint
	var notes []string
	if request.At.IsZero() {
		saved, err = request.From.Open(ctx)
	} else {
		saved, notes, err = request.From.Latest(ctx, request.App.ID, request.At)
	}
	if err != nil {
		return nil, err
	}
	p, err := planFor(ctx, c, request, saved)
	if err != nil {
		saved.Close()
		return nil, err
	}
	p.Notes = append(notes, p.Notes...)
	return p, nil
}

func planFor(ctx context.Context, c *cluster.Cluster, request Request, saved *savepoint.Savepoint) (p *Plan, err error) {
	meter := request.meter(ctx)
	defer meter.Close()
	ctx = meter.Context
	p = &Plan{Saved: saved, request: request, chosen: map[record.TopicPartition]int64{}}
	if err := operation.CheckStopped(ctx, c, request.App.ID); err != nil {
		return nil, err
	}
	if err := p.Saved.Verify(meter); err != nil {
		return nil, err
	}
	p.catalog, err = provision.Survey(ctx, c, request.App)
	if err != nil {
		return nil, err
	}
	control, err := p.catalog.ReadControl(ctx, c)
	if err != nil {
		return nil, err
	}
	p.muted = request.App.MutedUnder(control)
	offsets, err := p.inputOffsets(ctx, c)
	if err := errors.Join(p.compare(), err); err != nil {
		return nil, err
	}
	p.Plan, err = reset.NewPlan(ctx, c, request.App, reset.Target{Offsets: offsets})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(p.planSubtopologies(meter), p.checkUnread(c, meter)); err != nil {
		return nil, err
	}
	p.noteSinks()
	return p, p.checkRecordSizes(ctx, c)
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// topicNow returns the name under the restored application of a topic that the savepoint names.
func (p *Plan) topicNow(saved string) string {
	for _, r := range p.Saved.Repartitions {
		if p.Saved.RepartitionTopic(r) == saved {
			return topology.RepartitionTopic(p.request.App.ID, &topology.Repartition{Name: r.Name})
		}
	}
	return saved
}

func (p *Plan) compare() error {
	stores, waiting := map[string]meta.Part{}, map[string]int64{}
	for _, store := range p.Saved.Stores {
		part := store.Part()
		part.Inputs = nil
		for _, input := range store.Inputs {
			part.Inputs = append(part.Inputs, p.topicNow(input))
		}
		slices.Sort(part.Inputs)
		stores[store.Name] = part
	}
	for _, r := range p.Saved.Repartitions {
		waiting[r.Name] = p.restorable(r).Waiting
	}
	p.Changes = p.catalog.CompareSaved(stores, waiting, p.request.App.Accepted)
	slices.SortFunc(p.Changes, func(a, b provision.Change) int { return cmp.Compare(a.Name, b.Name) })
	var errs []error
	for _, change := range p.Changes {
		if change.Verdict == provision.Unsafe {
			errs = append(errs, fmt.Errorf("%s: undo the change, edit the savepoint to fit, "+
				"or restore it anyway with streams.AcceptChanges(%[2]q) or --accept %[2]s", change.Detail, change.Name))
		}
	}
	return errors.Join(errs...)
}

// checkRecordSizes refuses what the broker would refuse half way.
func (p *Plan) checkRecordSizes(ctx context.Context, c *cluster.Cluster) error {
	for _, load := range p.Loads {
		largest := 0
		for _, file := range load.Files {
			largest = max(largest, file.Largest)
		}
		configs := cluster.Configs(p.Create[slices.IndexFunc(p.Create, func(spec cluster.TopicSpec) bool {
			return spec.Name == load.Topic
		})].Configs)
		witness := topology.MetaTopic(p.request.App.ID)
		if configs[cluster.MaxMessageConfig] == "" && largest > record.DefaultMaxRecordBytes && p.catalog.Topics[witness].Partitions > 0 {
			// The brokers' default may be higher, and the meta topic tells of it. The topic's
			// own limit may have been set by hand, and goes when it is made again.
			found, err := c.Configs(ctx, []string{witness})
			configs = found[witness]
			if err != nil {
				return err
			}
		}
		if limit := configs.MaxMessageBytes(); largest > limit {
			return fmt.Errorf("%w, with ChangelogConfig, RepartitionConfig or InternalTopicConfig",
				&record.TooLargeError{Topic: load.Topic, Size: largest, Limit: limit})
		}
	}
	return nil
}

// Apply carries out a plan, after checking the savepoint and the input again.
func Apply(ctx context.Context, c *cluster.Cluster, shown *Plan) error {
	request := shown.request
	request.Offsets = maps.Clone(shown.chosen)
	maps.Copy(request.Offsets, shown.request.Offsets)
	var p *Plan
	saved, err := shown.Saved.Reopen(ctx)
	if err == nil && saved.Checksum != shown.Saved.Checksum {
		err = fmt.Errorf("%q holds another savepoint: plan again", saved.Location)
	}
	if err == nil {
		p, err = planFor(ctx, c, request, saved)
	}
	if err == nil && !sameSizes(p.catalog, shown.catalog) {
		err = errResized
	}
	if err != nil {
		return fmt.Errorf("the plan cannot be carried out now, and nothing has changed: %w", err)
	}
	return reset.Restore(ctx, c, request.App, shown.Plan, request.StallTimeout,
		func(ctx context.Context, catalog *provision.Catalog, checkLatest func() error) (reset.Contents, error) {
			if !sameSizes(catalog, p.catalog) {
				return reset.Contents{}, errResized
			}
			return p.fill(ctx, c, catalog, checkLatest)
		})
}

var errResized = errors.New("the input's topics or partitions have changed since the plan was made: plan again")

func sameSizes(a, b *provision.Catalog) bool { return slices.Equal(reset.Inputs(a), reset.Inputs(b)) }
