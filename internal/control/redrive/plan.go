package redrive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/topology"
)

// ErrNoTopic refuses work on dead letters where there can be none.
var ErrNoTopic = errors.New("the topology has no dead-letter topic: give an error policy streams.DeadLetter")

// ErrUnfinished refuses a redrive while another is under way.
var ErrUnfinished = errors.New("a redrive is under way")

// Plan is an order that has not been posted.
type Plan struct {
	Order meta.RedriveRequest
	// Skipped counts the other letters in the order's ranges, by reason.
	Skipped map[string]int64
}

// Service is an application's redrives at one moment.
type Service struct {
	cluster   *cluster.Cluster
	catalog   *provision.Catalog
	board     *meta.Control
	signature string
}

// NewService takes what has been read of an application.
func NewService(c *cluster.Cluster, catalog *provision.Catalog, record *meta.Meta, board *meta.Control) *Service {
	app := catalog.Layout.App
	return &Service{
		cluster:   c,
		catalog:   catalog,
		board:     board,
		signature: Signature(app, catalog.Topics[topology.MetaTopic(app)].ID, record.Epoch),
	}
}

// Open reads an application's redrives. It fails during a reset or a restore.
func Open(ctx context.Context, c *cluster.Cluster, app provision.Application) (*Service, error) {
	catalog, err := provision.Survey(ctx, c, app)
	if err != nil {
		return nil, err
	}
	record, err := catalog.Record(ctx, c)
	if err != nil {
		return nil, err
	} else if record.Operation != "" {
		return nil, fmt.Errorf("a %s of application %q has begun and not ended: let it finish, or run it again", record.Operation, app.ID)
	}
	board, err := catalog.ReadBoard(ctx, c)
	return NewService(c, catalog, record, board), err
}

// Progress returns that of the latest order, or nil if there has been none since
// the last reset. One that was cancelled counts as done.
func (o *Service) Progress(ctx context.Context) (*Progress, error) {
	if o.board.Redrive == nil || o.board.Redrive.Signature != o.signature {
		return nil, nil
	}
	progress, err := Measure(ctx, o.cluster, o.catalog.Layout.App, o.board.Redrive)
	progress.Done = progress.Done || o.board.RedriveClosed
	return &progress, err
}

// Close ends an order, whether or not it is done.
func Close(ctx context.Context, c *cluster.Cluster, app, order string) error {
	return meta.Write(ctx, c, topology.MetaTopic(app), map[string]any{meta.RedriveClosedPrefix + order: true})
}

// Cancel closes the order that is under way.
func (o *Service) Cancel(ctx context.Context) error {
	if progress, err := o.Progress(ctx); err != nil {
		return err
	} else if progress == nil || progress.Done {
		return errors.New("no redrive is under way, so there is none to cancel")
	}
	return Close(ctx, o.cluster, o.catalog.Layout.App, o.board.Redrive.ID)
}

// Plan reads the letters that no order has passed. At the vouched offsets, it
// takes those of earlier states too. It fails if the brokers are silent for as long as patience.
func (o *Service) Plan(ctx context.Context, vouched map[record.TopicPartition]meta.OffsetSpan, patience time.Duration) (*Plan, error) {
	ctx, moved, stop := cluster.WithProgressTimeout(ctx, patience)
	defer stop()
	layout := o.catalog.Layout
	if len(layout.DeadLetterTopics()) == 0 {
		return nil, ErrNoTopic
	}
	p := &Plan{
		Order:   meta.RedriveRequest{ID: rand.Text(), After: o.board.LastRedrive(), Signature: o.signature},
		Skipped: map[string]int64{},
	}
	inputs := o.catalog.AllInputs()
	var err error
	p.Order.Base, err = o.base(ctx, inputs)
	if err != nil {
		return nil, err
	}
	if progress, err := o.Progress(ctx); err != nil {
		return nil, err
	} else if progress != nil && !progress.Done {
		return nil, fmt.Errorf("%w, and has fed %d of its %d letters: run the application until it ends, or cancel it",
			ErrUnfinished, progress.Fed, progress.Letters)
	}
	p.Order.Ranges, err = o.ranges(ctx, vouched)
	if err != nil {
		return nil, err
	}
	return p, p.count(ctx, o.cluster, inputs, moved)
}

// base is past every committed mark too, as those outlive a meta topic that is deleted.
func (o *Service) base(ctx context.Context, inputs []record.TopicPartition) (base int64, err error) {
	if o.board.Redrive != nil {
		base = o.board.Redrive.End()
	}
	committed, err := o.cluster.Committed(ctx, o.catalog.Layout.App, inputs, false)
	if err != nil {
		return 0, err
	}
	// Read after the marks, so that it has any order that has come since the office looked.
	board, err := o.board.Refresh(ctx, o.cluster, o.catalog.Topics[topology.MetaTopic(o.catalog.Layout.App)])
	if err != nil {
		return 0, err
	}
	for _, tp := range inputs {
		mark := ReadPosition(committed[tp].Metadata)
		if err := mark.Check(tp, board, o.signature); err != nil {
			return 0, err
		}
		base = max(base, mark.At)
	}
	return base, nil
}

// ranges start where the last order's ended.
func (o *Service) ranges(ctx context.Context, vouched map[record.TopicPartition]meta.OffsetSpan) (ranges []meta.RedriveRange, err error) {
	var passed []meta.RedriveRange
	if last := o.board.Redrive; last != nil && last.Signature == o.signature {
		passed = last.Ranges
	}
	names := o.catalog.Layout.DeadLetterTopics()
	var partitions []record.TopicPartition
	for _, name := range names {
		if o.catalog.Topics[name].Partitions == 0 {
			return nil, fmt.Errorf("dead-letter topic %q: %w", name, errMissing)
		}
		partitions = append(partitions, cluster.Partitions(o.catalog.Topics[name])...)
	}
	for tp := range vouched {
		if !slices.Contains(partitions, tp) {
			return nil, fmt.Errorf("offsets were given for %s, which is not a partition of %q: "+
				"give a letter's own place, and not its origin", tp, names)
		}
	}
	starts, err := o.cluster.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := o.cluster.Offsets(ctx, cluster.StableEnd, partitions)
	if err != nil {
		return nil, err
	}
	for _, tp := range partitions {
		r := meta.RedriveRange{Topic: tp.Topic, TopicID: o.catalog.Topics[tp.Topic].ID.String(), Partition: tp.Partition}
		if i := slices.IndexFunc(passed, func(old meta.RedriveRange) bool {
			return old.Topic == r.Topic && old.TopicID == r.TopicID && old.Partition == r.Partition
		}); i >= 0 {
			r.From = passed[i].To
		}
		var given bool
		r.Vouched, given = vouched[tp]
		if given && (r.Vouched.From < r.From || r.Vouched.To <= r.Vouched.From || r.Vouched.To > ends[tp]) {
			return nil, fmt.Errorf("offsets %d-%d of %s have been passed by a redrive, or do not exist: "+
				"use some that are at least %d and below %d", r.Vouched.From, r.Vouched.To-1, tp, r.From, ends[tp])
		}
		r.From = max(r.From, starts[tp])
		r.To = max(r.From, ends[tp])
		ranges = append(ranges, r)
	}
	for _, old := range passed {
		if !slices.Contains(names, old.Topic) { // A later topology may name it again.
			ranges = append(ranges, meta.RedriveRange{
				Topic: old.Topic, TopicID: old.TopicID, Partition: old.Partition, From: old.To, To: old.To,
			})
		}
	}
	return ranges, nil
}

func (p *Plan) count(ctx context.Context, c *cluster.Cluster, inputs []record.TopicPartition, moved func()) error {
	fetcher := fetch.New(c, readBudget)
	defer fetcher.Close()
	shares := map[record.TopicPartition]*meta.RedriveInput{}
	for _, tp := range inputs {
		shares[tp] = &meta.RedriveInput{Topic: tp.Topic, Partition: tp.Partition}
	}
	next := p.Order.Base
	for _, r := range p.Order.Ranges {
		shift, tp := next-r.From, record.TopicPartition{Topic: r.Topic, Partition: r.Partition}
		next += r.To - r.From
		err := readRange(ctx, c, fetcher, r, r.From, r.To, func(raw *record.Raw) error {
			moved()
			letter := open(tp, raw)
			share := shares[record.TopicPartition{Topic: letter.Origin.Topic, Partition: letter.Origin.Partition}]
			switch reason := objection(letter, p.Order.Signature, r); {
			case reason != "":
				p.Skipped[reason]++
			case share == nil:
				p.Skipped[Unplaced]++
			default:
				share.Letters++
				if share.Letters == 1 {
					share.First = raw.Offset + shift
				}
				share.End = raw.Offset + shift + 1
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("read dead letters from %s: %w", tp, err)
		}
	}
	for _, tp := range inputs {
		if shares[tp].Letters > 0 {
			p.Order.Inputs = append(p.Order.Inputs, *shares[tp])
		}
	}
	return nil
}

// Post hands a plan's order to the instances. Posting it twice does no harm.
func Post(ctx context.Context, c *cluster.Cluster, app provision.Application, p *Plan) error {
	o, err := Open(ctx, c, app)
	if err != nil {
		return err
	}
	if o.signature == p.Order.Signature && o.board.LastRedrive() == p.Order.After {
		topic, err := o.catalog.EnsureMeta(ctx, c, app)
		if err == nil {
			err = meta.Append(ctx, c, topic.Name, meta.RedrivePrefix+p.Order.ID, p.Order)
		}
		if err == nil {
			o, err = Open(ctx, c, app)
		}
		if err != nil {
			return fmt.Errorf("the redrive may or may not have begun, and is safe to run again: %w", err)
		}
	}
	if o.signature != p.Order.Signature || o.board.Lacks(p.Order.Tag(), o.signature) {
		return errors.New("another redrive, a reset or a restore has come since the plan was made, so it is void: plan again")
	}
	return nil
}
