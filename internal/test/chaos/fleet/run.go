// Package fleet keeps the instances of an application under a seeded schedule of faults. It knows nothing of what they
// compute: a harness supplies the program, the input and the checker, and may add faults of its own.
//
// A [Run] has any number of fleets on one cluster, each with its own application id. A [World] supplies the processes
// and the brokers.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// Site is what a run has to work with.
type Site struct {
	World World
	// Network says how to reach the brokers. Each fleet gets a copy, and so counts its own commits.
	Network *proxy.Network
	// Dir gets each instance's log and state.
	Dir string
	// Out gets an account of the run.
	Out io.Writer
}

// Run is what its fleets share: the brokers, the account and the first failure.
type Run struct {
	Site
	ctx    context.Context
	cancel context.CancelCauseFunc
	client *kgo.Client
	lives  sync.WaitGroup
	saying sync.Mutex

	mu     sync.Mutex
	fleets []*Fleet
	// busy says which resources a fault is using.
	busy map[string]bool
}

// NewRun returns a run with no fleet. It must be closed.
func NewRun(ctx context.Context, site Site) (*Run, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(site.Network.Brokers...), kgo.Dialer(site.Network.Dial),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))
	if err != nil {
		return nil, err
	}
	r := &Run{Site: site, client: client, busy: map[string]bool{}}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	return r, nil
}

// Context ends when the run fails or is closed.
func (r *Run) Context() context.Context { return r.ctx }

// Fail ends the run if err is not nil, and returns it. The first cause is kept.
func (r *Run) Fail(err error) error {
	if err != nil {
		r.cancel(err)
	}
	return err
}

// Say adds a line to the account, dated as the instances' logs are.
func (r *Run) Say(format string, args ...any) {
	r.saying.Lock()
	defer r.saying.Unlock()
	fmt.Fprintln(r.Out, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// Close ends whatever still runs, and returns the run's failure. No call of [Fleet.Inflict] may be in progress.
func (r *Run) Close() error {
	err := context.Cause(r.ctx)
	r.cancel(nil)
	for _, f := range r.allFleets() {
		err = errors.Join(err, f.dismiss())
	}
	r.lives.Wait()
	r.client.Close()
	return err
}

func (r *Run) allFleets() []*Fleet {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.fleets)
}

// links returns those of the running processes.
func (r *Run) links() (links []*proxy.Link) {
	for _, f := range r.allFleets() {
		f.roster.mu.Lock()
		links = slices.AppendSeq(links, maps.Values(f.roster.links))
		f.roster.mu.Unlock()
	}
	return links
}
