package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

// Live asks for a savepoint of an application that may be running.
type Live struct {
	// Limits.StallTimeout is how long tries at a cut may go on failing.
	Limits
	App string
	To  Target
	// Drain, if it is positive, is how long the input may be held, and requires that the application drains in that time.
	Drain time.Duration
	// NotBefore delays the cut. Ready, unless it is nil, is called when the cut could first be taken.
	NotBefore time.Time
	Ready     func()
}

const (
	// requestTimeout bounds a try's questions to Kafka, and its wait for a partition that does not move.
	requestTimeout = 10 * time.Second
	// closeEnough is a pass so short that a hold can afford the next.
	closeEnough = 100 * time.Millisecond
	// followInterval paces the passes while there is nothing else to do.
	followInterval = 100 * time.Millisecond
	// The pause between tries doubles, since each may hold the application.
	firstPause, longestPause = 250 * time.Millisecond, 8 * time.Second
)

// passing marks a failure that another try may not meet.
type passing struct{ error }

func (e passing) Unwrap() error { return e.error }

func isPassing(err error) bool {
	_, is := errors.AsType[passing](err)
	return is
}

// within runs work that waits for Kafka. Running out of time is a passing failure.
func within(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := work(bounded)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return passing{err}
	}
	return err
}

// CreateLive saves an application while it runs, and notes the outcome in its meta topic.
//
// It follows the internal topics into a spool. Once it is close to their ends, it holds the application for as long
// as it takes to find a cut; see [cutter]. It then sorts the spool into a savepoint, with no more need of Kafka.
func CreateLive(ctx context.Context, c *cluster.Cluster, request Live) (*savepoint.Savepoint, error) {
	saved, err := createLive(ctx, c, request)
	if ctx.Err() == nil && !errors.Is(err, savepoint.ErrExists) {
		noteOutcome(ctx, c, request, saved, err)
	}
	return saved, err
}

func createLive(ctx context.Context, c *cluster.Cluster, request Live) (*savepoint.Savepoint, error) {
	meter := operation.NewMeter(ctx, request.Progress, 0)
	defer meter.Close()
	draft, err := savepoint.NewDraft(ctx, request.To.Location, request.To.Staging)
	if err != nil {
		return nil, err
	}
	defer draft.Close()
	f := &follower{
		spool: savepoint.NewSpool(draft.ScratchDir()), meter: meter, now: time.Now, news: wake.New(),
		logs: map[record.TopicPartition]*followed{},
	}
	found, err := (&search{Live: request, cluster: c, follower: f}).run(ctx)
	if err := cmp.Or(err, meter.End()); err != nil {
		return nil, err
	}
	x := &capture{snapshot: found.snapshot, read: f.replay, meter: meter, writer: draft.Writer}
	if err := x.run(c, request.Limits, found.at); err != nil {
		return nil, err
	}
	if err := meter.End(); err != nil {
		return nil, err
	}
	x.manifest.Live = true
	x.manifest.HeldMillis = found.held.Milliseconds()
	return draft.Finish(x.manifest, meter)
}

// search tries for a cut until it has one.
type search struct {
	Live
	cluster  *cluster.Cluster
	follower *follower

	// surveyed is the application as the current try found it, and epoch its epoch at the first.
	surveyed *snapshot
	epoch    string
	// measured says that the meter's stage has begun.
	measured bool
	// holds counts the tries that have held the application.
	holds int
}

func (s *search) run(ctx context.Context) (*cut, error) {
	fetcher := fetch.New(s.cluster, s.MemoryBytes/10)
	defer fetcher.Close()
	defer s.follower.stop()
	s.follower.open = func(topic cluster.Topic, partition int32, from int64, notify func()) fetch.Source {
		return fetcher.Open(topic, partition, from, notify)
	}
	s.follower.oldest = func(ctx context.Context, tp record.TopicPartition) (int64, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		starts, err := s.cluster.Offsets(ctx, cluster.Start, []record.TopicPartition{tp})
		return starts[tp], err
	}
	var failingSince time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		found, err := s.try(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !isPassing(err):
			return found, err
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) > s.StallTimeout:
			return nil, fmt.Errorf("no consistent cut of application %q was found in %v, so no savepoint was made: %w",
				s.App, s.StallTimeout, err)
		}
		s.cluster.Logger.Info("a live savepoint will try again", zap.Error(err))
		s.NotBefore = later(s.NotBefore, time.Now().Add(pause))
		if !wake.Sleep(ctx, firstPause) { // The rest of the pause is spent following.
			return nil, context.Cause(ctx)
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (s *search) try(ctx context.Context) (*cut, error) {
	cutter := &cutter{cluster: s.cluster, app: s.App, follower: s.follower, drain: s.Drain}
	// A group that can never be held is refused before the long read.
	if err := within(ctx, requestTimeout, s.survey); err != nil {
		return nil, err
	}
	if err := within(ctx, requestTimeout, cutter.describe); err != nil && !isPassing(err) {
		return nil, err
	}
	// Repartition topics come last, as most of what they carry meanwhile will not be waiting at the cut.
	for _, start := range []func(context.Context) error{s.followChangelogs, s.followRepartitions} {
		if err := within(ctx, requestTimeout, start); err != nil {
			return nil, err
		}
		if err := s.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	if s.Ready != nil {
		s.Ready()
		s.Ready = nil
	}
	for time.Now().Before(s.NotBefore) && wake.Sleep(ctx, min(followInterval, time.Until(s.NotBefore))) {
		if err := s.pass(ctx); err != nil {
			return nil, err
		}
	}
	if err := within(ctx, requestTimeout, cutter.describe); err != nil {
		return nil, err
	}
	s.holds++
	found, err := cutter.take(ctx, s.surveyed, s.holds)
	if err != nil {
		return nil, err
	}
	return found, within(ctx, requestTimeout, func(ctx context.Context) error { return s.confirm(ctx, found) })
}

var errReset = errors.New("the application was reset or restored while it was being saved, so no savepoint was made: try again")

func (s *search) survey(ctx context.Context) error {
	surveyed, err := survey(ctx, s.cluster, s.App)
	switch {
	case err != nil:
		return err
	case s.surveyed == nil:
		s.epoch = surveyed.record.Epoch
	case surveyed.record.Epoch != s.epoch:
		return errReset
	}
	s.surveyed = surveyed
	return nil
}

// unfollowed returns the partitions of some of the surveyed topics that have yet to be followed, with their first offsets.
func (s *search) unfollowed(ctx context.Context, some map[string]cluster.Topic) (offsets, error) {
	all := slices.Concat(slices.Collect(maps.Values(s.surveyed.changelogs)), slices.Collect(maps.Values(s.surveyed.repartitions)))
	missing, err := s.follower.missing(all...)
	if err != nil {
		return nil, err
	}
	wanted := map[string]bool{}
	for _, topic := range some {
		wanted[topic.Name] = true
	}
	missing = slices.DeleteFunc(missing, func(tp record.TopicPartition) bool { return !wanted[tp.Topic] })
	return s.cluster.Offsets(ctx, cluster.Start, missing)
}

func (s *search) followChangelogs(ctx context.Context) error {
	starts, err := s.unfollowed(ctx, s.surveyed.changelogs)
	if err != nil || len(starts) == 0 {
		return err
	}
	var names []string
	for _, topic := range s.surveyed.changelogs {
		names = append(names, topic.Name)
	}
	configs, err := s.cluster.Configs(ctx, names)
	if err != nil {
		return err
	}
	catalog := provision.Catalog{Configs: configs}
	for tp, start := range starts {
		s.follower.addChangelog(s.surveyed.topics[tp.Topic], tp.Partition, start, catalog.TombstoneMillis(tp.Topic))
	}
	return nil
}

// followRepartitions begins at the group's offsets, which the cut's can only pass.
func (s *search) followRepartitions(ctx context.Context) error {
	starts, err := s.unfollowed(ctx, s.surveyed.repartitions)
	if err != nil {
		return err
	}
	committed, err := s.cluster.Committed(ctx, s.App, slices.Collect(maps.Keys(starts)), false)
	if err != nil {
		return err
	}
	for tp, start := range starts {
		s.follower.addRepartition(s.surveyed.topics[tp.Topic], tp.Partition, max(start, committed[tp].At))
	}
	return nil
}

// catchUp makes passes until they are short, or get no shorter.
func (s *search) catchUp(ctx context.Context) error {
	for last := time.Duration(0); ; {
		began := time.Now()
		if err := s.pass(ctx); err != nil {
			return err
		}
		took := time.Since(began)
		if took < closeEnough || last > 0 && took > last*9/10 {
			return nil
		}
		last = took
	}
}

// pass reads up to the high watermarks. It therefore waits for a transaction that hangs, which no hold should.
func (s *search) pass(ctx context.Context) error {
	began := time.Now()
	var ends offsets
	err := within(ctx, requestTimeout, func(ctx context.Context) (err error) {
		ends, err = s.cluster.Offsets(ctx, cluster.End, s.follower.partitions())
		return err
	})
	if err != nil {
		return err
	}
	if !s.measured {
		s.measured = true
		s.follower.meter.Begin("follow", s.follower.left(ends))
	}
	return s.follower.readTo(ctx, ends, began, requestTimeout)
}

// confirm makes the checks that can wait until the application goes on, and finds the cut's spans.
func (s *search) confirm(ctx context.Context, found *cut) error {
	before := s.surveyed
	if err := s.survey(ctx); err != nil {
		return err
	}
	if err := found.checkSameTopics(before, s.surveyed); err != nil {
		return passing{err}
	}
	if err := found.checkLeaders(ctx, s.cluster); err != nil {
		return err
	}
	// The record that is read after the cut has any deploy that came before it.
	found.record = s.surveyed.record
	starts := offsets{}
	for tp, log := range s.follower.logs {
		starts[tp] = log.start
	}
	for _, tp := range partitionsOf(found.repartitions) {
		// The offset of a sink's topic goes back when its database does.
		if offset, started := found.committed[tp]; started && offset.At < starts[tp] {
			return cmp.Or(s.follower.drop(tp), error(passing{fmt.Errorf("the group is at offset %d of %s, before the first that was read: "+
				"if that lasts, records have been lost", offset.At, tp)}))
		}
	}
	return found.findSpans(ctx, s.cluster, starts, found.ends)
}
