// Package live takes savepoints of a running application and cuts it over to one release after another, under
// continuous input and the faults of package fleet. Package audit then checks the output, and every savepoint.
package live

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/live/audit"
	"github.com/millrace/millrace/internal/test/live/release"
)

const (
	// output is the topic that all releases write.
	output = "results"
	// savepointsEach is how many savepoints are taken of each release before its cut-over.
	savepointsEach = 2
)

// Config describes a run.
type Config struct {
	fleet.Site
	// Program is that of an instance.
	Program  string
	Seed     uint64
	Cutovers int
}

// Result is what a run came to.
type Result struct {
	audit.Report
	// Savepoints counts those that were restored and checked, and Faults those that took effect.
	Savepoints, Cutovers, Faults int
}

func (r Result) String() string {
	return fmt.Sprintf("live: %d savepoints, %d cutovers, %d faults, %d lost, %d duplicated",
		r.Savepoints, r.Cutovers, r.Faults, r.Lost, r.Duplicated)
}

type run struct {
	Config
	faults   *fleet.Run
	topics   *topics
	operator *operator

	deployments []*deployment
	// spans has an entry for each release that has written the output. The last has no end until the input has.
	spans      []audit.Span
	savepoints []savepoint
}

// savepoint is where one was taken, and of what.
type savepoint struct {
	name string
	span audit.Span
}

// Run returns nil only if every step went through, and nothing was lost or doubled.
func Run(ctx context.Context, config Config) (result Result, err error) {
	r := &run{Config: config}
	r.topics, err = newTopics(r.Network)
	if err != nil {
		return result, err
	}
	defer r.topics.client.Close()
	r.faults, err = fleet.NewRun(ctx, r.Site)
	if err != nil {
		return result, err
	}
	r.operator = &operator{
		run: r.faults, pacer: &pacer{aimed: wake.New()}, random: rand.New(rand.NewPCG(r.Seed, 1)),
		bucket: release.FlakyBucket(filepath.Join(r.Dir, "savepoints"), r.Seed),
	}
	_ = r.faults.Fail(r.play(r.faults.Context()))
	for _, d := range r.deployments {
		d.stopFaults()
		result.Faults += d.fleet.Summarize()
	}
	result.Faults += r.operator.kills
	result.Cutovers = max(len(r.spans)-1, 0)
	playErr := r.faults.Close()

	// Even a run that broke off is checked. What it had yet to process counts as lost.
	checkErr := r.check(ctx, &result, playErr == nil)
	if err := errors.Join(playErr, checkErr); err != nil {
		return result, err
	}
	if result.Lost > 0 || result.Duplicated > 0 {
		return result, fmt.Errorf("the output does not match the input:\n%s", strings.Join(result.Findings, "\n"))
	}
	return result, nil
}

// play returns with the input ended and every instance stopped, unless it fails.
func (r *run) play(ctx context.Context) error {
	if err := errors.Join(r.topics.create(ctx, release.Input, release.InputPartitions), r.topics.create(ctx, output, 2)); err != nil {
		return err
	}
	stop := make(chan struct{})
	fed := make(chan error, 1)
	go func() { fed <- r.faults.Fail(r.topics.feed(ctx, r.Seed, stop)) }()

	r.spans = []audit.Span{{Release: release.First(), Since: map[string]audit.Cut{}}}
	current, err := r.deploy(ctx, release.Settings{Release: release.First(), Output: output})
	for i := 0; i < r.Cutovers && err == nil; i++ {
		current, err = r.replace(ctx, current)
	}
	close(stop)
	if err := errors.Join(r.faults.Fail(err), <-fed); err != nil {
		return err
	}
	if err := current.retire(ctx); err != nil {
		return err
	}
	return r.operator.runToEnd(ctx, current.settings.Release.ID(), current.settings)
}

// replace takes savepoints of a release, starts the next as its shadow, and cuts over to that.
func (r *run) replace(ctx context.Context, old *deployment) (*deployment, error) {
	settings := release.Settings{Release: old.settings.Release.Next(), Output: output, Shadows: old.settings.Release.ID()}
	next := settings.Release
	for i := range savepointsEach {
		// Only a savepoint with no records in flight is sure to fit another number of partitions.
		drained := next.Change == release.Rescale && i == savepointsEach-1
		if err := r.takeSavepoint(ctx, old, drained); err != nil {
			return nil, err
		}
	}
	span, err := r.prepareShadow(ctx, settings)
	if err != nil {
		return nil, err
	}
	shadow, err := r.deploy(ctx, settings)
	if err != nil {
		return nil, err
	}
	span.From, err = r.operator.cutOver(ctx, settings)
	if err != nil {
		return nil, err
	}
	r.spans[len(r.spans)-1].To = span.From
	r.spans = append(r.spans, span)
	if err := old.retire(ctx); err != nil {
		return nil, err
	}
	return shadow, r.topics.deleteOf(ctx, settings.Shadows)
}

func (r *run) takeSavepoint(ctx context.Context, d *deployment, drained bool) (err error) {
	// Each savepoint meets other faults, and other state.
	wake.Sleep(ctx, time.Duration(r.operator.random.Int64N(int64(longestPause/2))))
	s := savepoint{name: fmt.Sprint("savepoint", len(r.savepoints)+1), span: r.spans[len(r.spans)-1]}
	s.span.From, err = r.operator.createSavepoint(ctx, d.settings, s.name, drained)
	if err == nil {
		r.savepoints = append(r.savepoints, s)
	}
	return err
}

// prepareShadow gives a release the state of the latest savepoint, unless it must read the input from its start.
func (r *run) prepareShadow(ctx context.Context, settings release.Settings) (audit.Span, error) {
	next := settings.Release
	span := audit.Span{Release: next, Since: map[string]audit.Cut{}}
	if next.Change == release.ChangeWindow {
		return span, nil
	}
	latest := r.savepoints[len(r.savepoints)-1]
	maps.Copy(span.Since, latest.span.Since)
	if next.Change == release.AddStore {
		span.Since[next.Added[len(next.Added)-1]] = latest.span.From
	}
	return span, r.operator.restore(ctx, next.ID(), settings, latest.name)
}
