package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/audit"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// Config describes a run.
type Config struct {
	app.Mode
	World   World
	Network *proxy.Network
	Seed    uint64
	// Faults is the least number that must take effect. Each kind that is dealt does at least once.
	Faults int
	// Instances is how many the group starts with. It scales by one either way, and so many faults may overlap.
	Instances int
	// Without names kinds of fault to leave out.
	Without []string
	// Batch is the number of input records in each tenth of a second.
	Batch int
	// Compacts says that the brokers compact, and must be seen to.
	Compacts bool
	// Dir gets each instance's log and state.
	Dir string
	// Out gets an account of the run.
	Out io.Writer
}

// Result is what a run came to.
type Result struct {
	audit.Report
	// Faults counts those that took effect.
	Faults int
}

func (r Result) String() string {
	return fmt.Sprintf("chaos: %d faults, %d records, %d lost, %d duplicated", r.Faults, r.Records, r.Lost, r.Duplicated)
}

// ErrWrongResult says that a run went through, and records were lost or doubled.
var ErrWrongResult = errors.New("the output does not match the input")

type run struct {
	Config
	auditor  *audit.Auditor
	fleet    fleet
	schedule schedule
	lives    sync.WaitGroup
	cancel   context.CancelCauseFunc
	saying   sync.Mutex
	// fed is closed when the input has ended.
	fed chan struct{}
}

// fail ends the run if err is not nil, and returns it. The first cause is kept.
func (r *run) fail(err error) error {
	if err != nil {
		r.cancel(err)
	}
	return err
}

// say dates its line as the instances' logs are dated.
func (r *run) say(format string, args ...any) {
	r.saying.Lock()
	defer r.saying.Unlock()
	fmt.Fprintln(r.Out, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// Run returns nil only if every fault took effect, the group recovered, and
// nothing was lost or doubled.
func Run(ctx context.Context, config Config) (result Result, err error) {
	r := &run{
		Config:   config,
		fed:      make(chan struct{}),
		fleet:    fleet{taken: map[*member]bool{}, links: map[*member]*proxy.Link{}},
		schedule: schedule{busyResources: map[string]bool{}, counts: map[string]int{}},
	}
	checking, cancel := withWaitLimit(ctx)
	defer cancel()
	r.auditor, err = audit.New(checking, r.Subject(), r.Seed, kgo.SeedBrokers(r.Network.Brokers...), kgo.Dialer(r.Network.Dial))
	if err != nil {
		return result, err
	}
	defer r.auditor.Close()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r.cancel = stop
	_ = r.fail(r.play(running))
	err = errors.Join(context.Cause(running), r.dismiss())
	result.Faults = r.summarize()

	// Even a run that broke off is checked. What it had yet to process counts as lost.
	checking, cancel = withWaitLimit(ctx)
	defer cancel()
	select {
	case <-r.fed:
	case <-checking.Done():
		return result, errors.Join(err, errors.New("the input is stuck, so nothing can be checked"))
	}
	var checkErr error
	result.Report, checkErr = r.auditor.Check(checking)
	if err != nil || checkErr != nil {
		return result, errors.Join(err, checkErr)
	}
	if result.Lost > 0 || result.Duplicated > 0 {
		return result, fmt.Errorf("%w:\n%s", ErrWrongResult, strings.Join(result.Findings, "\n"))
	}
	return result, nil
}

// play returns with every instance stopped, unless it fails.
func (r *run) play(ctx context.Context) error {
	stop := make(chan struct{})
	go func() {
		defer close(r.fed)
		_ = r.fail(r.auditor.Feed(ctx, r.Batch, stop))
	}()
	err := r.startGroup(ctx)
	if err == nil {
		err = r.inflictAll(ctx)
	}
	close(stop)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, concludeLimit, fmt.Errorf("gave up after %v", concludeLimit))
	defer cancel()
	select {
	case <-r.fed:
		return r.conclude(ctx)
	case <-ctx.Done():
		return fmt.Errorf("write the last input: %w", context.Cause(ctx))
	}
}

func (r *run) startGroup(ctx context.Context) error {
	for range r.Instances {
		m, err := r.hire()
		if err == nil {
			err = r.start(ctx, m)
		}
		if err != nil {
			return err
		}
		r.fleet.release(m)
	}
	return r.catchUp(ctx)
}

func (r *run) catchUp(ctx context.Context) error {
	ctx, cancel := withWaitLimit(ctx)
	defer cancel()
	began := time.Now()
	if err := r.auditor.CatchUp(ctx); err != nil {
		return fmt.Errorf("the group does not recover: %w", err)
	}
	r.say("the group caught up in %v", time.Since(began).Round(100*time.Millisecond))
	return nil
}

// conclude sees the group through the rest of its input, and stops it.
func (r *run) conclude(ctx context.Context) error {
	if err := r.auditor.Conclude(ctx); err != nil {
		return fmt.Errorf("the group does not recover: %w", err)
	}
	for _, m := range r.fleet.all() {
		if err := r.auditor.AwaitMember(ctx, m.Name, true); err != nil {
			return fmt.Errorf("the group does not recover: %w", err)
		}
	}
	for _, m := range r.fleet.all() {
		if err := m.stop(ctx); err != nil {
			return err
		}
	}
	if !r.Compacts {
		return nil
	}
	removed, offsets, err := r.auditor.AwaitCompaction(ctx)
	if err != nil {
		return err
	}
	r.say("compaction has removed %d of the %d records in the balances' changelog", removed, offsets)
	return nil
}

// summarize lists the faults that took effect, and returns their number.
func (r *run) summarize() (faults int) {
	var parts []string
	for _, k := range kinds() {
		faults += r.schedule.counts[k.name]
		parts = append(parts, fmt.Sprint(k.name, " ", r.schedule.counts[k.name]))
	}
	r.say("%d commits; %s", r.Network.Commits.Load(), strings.Join(parts, ", "))
	return faults
}
