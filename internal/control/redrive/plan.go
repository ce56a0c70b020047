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

// Plan is a request that has not been posted.
type Plan struct {
	Request meta.RedriveRequest
	// Skipped counts the other letters in the request's ranges, by reason.
	Skipped map[string]int64
}

// Service is an application's redrives at one moment.
type Service struct {
	cluster   *cluster.Cluster
	catalog   *provision.Catalog
	control   *meta.Control
	signature string
}

// NewService takes what has been read of an application.
func NewService(c *cluster.Cluster, catalog *provision.Catalog, record *meta.Meta, control *meta.Control) *Service {
	app := catalog.Layout.App
	return &Service{
		cluster:   c,
		catalog:   catalog,
		control:   control,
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
	control, err := catalog.ReadControl(ctx, c)
	return NewService(c, catalog, record, control), err
}

// Progress returns that of the latest request, or nil if there has been none since
// the last reset. One that was cancelled counts as done.
func (s *Service) Progress(ctx context.Context) (*Progress, error) {
	if s.control.Redrive == nil || s.control.Redrive.Signature != s.signature {
		return nil, nil
	}
	progress, err := Measure(ctx, s.cluster, s.catalog.Layout.App, s.control.Redrive)
	progress.Done = progress.Done || s.control.RedriveClosed
	return &progress, err
}

// Close ends a request, whether or not it is done.
func Close(ctx context.Context, c *cluster.Cluster, app, request string) error {
	return meta.Write(ctx, c, topology.MetaTopic(app), map[string]any{meta.RedriveClosedPrefix + request: true})
}

// Cancel closes the request that is under way.
func (s *Service) Cancel(ctx context.Context) error {
	if progress, err := s.Progress(ctx); err != nil {
		return err
	} else if progress == nil || progress.Done {
		return errors.New("no redrive is under way, so there is none to cancel")
	}
	return Close(ctx, s.cluster, s.catalog.Layout.App, s.control.Redrive.ID)
}

// Plan reads the letters that no request has passed. At the vouched offsets, it
// takes those of earlier states too. It fails if the brokers are silent for as long as stallTimeout.
func (s *Service) Plan(ctx context.Context, vouched map[record.TopicPartition]meta.OffsetSpan, stallTimeout time.Duration) (*Plan, error) {
	ctx, moved, stop := cluster.WithProgressTimeout(ctx, stallTimeout)
	defer stop()
	layout := s.catalog.Layout
	if len(layout.DeadLetterTopics()) == 0 {
		return nil, ErrNoTopic
	}
	p := &Plan{
		Request: meta.RedriveRequest{ID: rand.Text(), After: s.control.LastRedrive(), Signature: s.signature},
		Skipped: map[string]int64{},
	}
	inputs := s.catalog.AllInputs()
	var err error
	p.Request.Base, err = s.base(ctx, inputs)
	if err != nil {
		return nil, err
	}
	if progress, err := s.Progress(ctx); err != nil {
		return nil, err
	} else if progress != nil && !progress.Done {
		return nil, fmt.Errorf("%w, and has fed %d of its %d letters: run the application until it ends, or cancel it",
			ErrUnfinished, progress.Fed, progress.Letters)
	}
	p.Request.Ranges, err = s.ranges(ctx, vouched)
	if err != nil {
		return nil, err
	}
	return p, p.count(ctx, s.cluster, inputs, moved)
}

// base is past every committed position too, as those outlive a meta topic that is deleted.
func (s *Service) base(ctx context.Context, inputs []record.TopicPartition) (base int64, err error) {
	if s.control.Redrive != nil {
		base = s.control.Redrive.End()
	}
	committed, err := s.cluster.Committed(ctx, s.catalog.Layout.App, inputs, false)
	if err != nil {
		return 0, err
	}
	// Read after the positions, so that it has any request that has come since the service looked.
	control, err := s.control.Refresh(ctx, s.cluster, s.catalog.Topics[topology.MetaTopic(s.catalog.Layout.App)])
	if err != nil {
		return 0, err
	}
	for _, tp := range inputs {
		position := ReadPosition(committed[tp].Metadata)
		if err := position.Check(tp, control, s.signature); err != nil {
			return 0, err
		}
		base = max(base, position.At)
	}
	return base, nil
}

// ranges start where the last request's ended.
func (s *Service) ranges(ctx context.Context, vouched map[record.TopicPartition]meta.OffsetSpan) (ranges []meta.RedriveRange, err error) {
	var passed []meta.RedriveRange
	if last := s.control.Redrive; last != nil && last.Signature == s.signature {
		passed = last.Ranges
	}
	names := s.catalog.Layout.DeadLetterTopics()
	var partitions []record.TopicPartition
	for _, name := range names {
		if s.catalog.Topics[name].Partitions == 0 {
			return nil, fmt.Errorf("dead-letter topic %q: %w", name, errMissing)
		}
		partitions = append(partitions, cluster.Partitions(s.catalog.Topics[name])...)
	}
	for tp := range vouched {
		if !slices.Contains(partitions, tp) {
			return nil, fmt.Errorf("offsets were given for %s, which is not a partition of %q: "+
				"give a letter's own place, and not its origin", tp, names)
		}
	}
	starts, err := s.cluster.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := s.cluster.Offsets(ctx, cluster.StableEnd, partitions)
	if err != nil {
		return nil, err
	}
	for _, tp := range partitions {
		r := meta.RedriveRange{Topic: tp.Topic, TopicID: s.catalog.Topics[tp.Topic].ID.String(), Partition: tp.Partition}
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
	byInput := map[record.TopicPartition]*meta.RedriveInput{}
	for _, tp := range inputs {
		byInput[tp] = &meta.RedriveInput{Topic: tp.Topic, Partition: tp.Partition}
	}
	next := p.Request.Base
	for _, r := range p.Request.Ranges {
		shift, tp := next-r.From, record.TopicPartition{Topic: r.Topic, Partition: r.Partition}
		next += r.To - r.From
		err := readRange(ctx, c, fetcher, r, r.From, r.To, func(raw *record.Raw) error {
			moved()
			letter := open(tp, raw)
			input := byInput[record.TopicPartition{Topic: letter.Origin.Topic, Partition: letter.Origin.Partition}]
			switch reason := skipReason(letter, p.Request.Signature, r); {
			case reason != "":
				p.Skipped[reason]++
			case input == nil:
				p.Skipped[Unplaced]++
			default:
				input.Letters++
				if input.Letters == 1 {
					input.First = raw.Offset + shift
				}
				input.End = raw.Offset + shift + 1
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("read dead letters from %s: %w", tp, err)
		}
	}
	for _, tp := range inputs {
		if byInput[tp].Letters > 0 {
			p.Request.Inputs = append(p.Request.Inputs, *byInput[tp])
		}
	}
	return nil
}

// Post hands a plan's request to the instances. Posting it twice does no harm.
func Post(ctx context.Context, c *cluster.Cluster, app provision.Application, p *Plan) error {
	s, err := Open(ctx, c, app)
	if err != nil {
		return err
	}
	if s.signature == p.Request.Signature && s.control.LastRedrive() == p.Request.After {
		topic, err := s.catalog.EnsureMeta(ctx, c, app)
		if err == nil {
			err = meta.Append(ctx, c, topic.Name, meta.RedrivePrefix+p.Request.ID, p.Request)
		}
		if err == nil {
			s, err = Open(ctx, c, app)
		}
		if err != nil {
			return fmt.Errorf("the redrive may or may not have begun, and is safe to run again: %w", err)
		}
	}
	if s.signature != p.Request.Signature || s.control.Lacks(p.Request.Tag(), s.signature) {
		return errors.New("another redrive, a reset or a restore has come since the plan was made, so it is void: plan again")
	}
	return nil
}
