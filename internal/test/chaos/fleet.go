package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// member is an instance through all its lives. Only the fault that has taken it
// from the fleet may use it.
type member struct {
	app.Instance
	log  *os.File
	life *life
}

type life struct {
	Process
	link *proxy.Link
	// logFrom is where this life's part of the log begins.
	logFrom int64
	// doomed is set before the harness ends the process.
	doomed atomic.Bool
	ended  chan struct{}
	err    error
}

// fleet is the running instances.
type fleet struct {
	mu      sync.Mutex
	members []*member
	taken   map[*member]bool
	links   map[*member]*proxy.Link
	hired   int
}

// take reserves a random member that accept allows, or returns nil.
func (f *fleet) take(random *rand.Rand, accept func(*member) bool) *member {
	f.mu.Lock()
	defer f.mu.Unlock()
	free := slices.DeleteFunc(slices.Clone(f.members), func(m *member) bool { return f.taken[m] || !accept(m) })
	if len(free) == 0 {
		return nil
	}
	m := free[random.IntN(len(free))]
	f.taken[m] = true
	return m
}

func (f *fleet) release(m *member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.taken, m)
}

func (f *fleet) all() []*member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.members)
}

func (f *fleet) remove(m *member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members = slices.DeleteFunc(f.members, func(other *member) bool { return other == m })
	delete(f.links, m)
	_ = m.log.Close()
}

// hire adds a member that is taken and has not started. Every other one is static.
func (r *run) hire() (*member, error) {
	f := &r.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hired++
	name := fmt.Sprint("instance-", f.hired)
	log, err := os.OpenFile(filepath.Join(r.Dir, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	m := &member{
		log: log,
		Instance: app.Instance{
			Mode:     r.Mode,
			Name:     name,
			Static:   f.hired%2 == 0,
			Brokers:  r.Network.Brokers,
			StateDir: filepath.Join(r.Dir, name),
		},
	}
	f.members = append(f.members, m)
	f.taken[m] = true
	return m, nil
}

// start begins a member's next life, and returns once it has reached a broker.
func (r *run) start(ctx context.Context, m *member) error {
	if err := r.launch(m, false); err != nil {
		return err
	}
	return insist(ctx, m.Name+" to connect", func() bool { return m.life.link.Dials.Load() > 0 })
}

// launch begins a member's next life. Unless that is doomed, the run fails if it ends by itself.
func (r *run) launch(m *member, doomed bool) error {
	fmt.Fprintln(m.log, "== starting", m.Name)
	info, err := m.log.Stat()
	if err != nil {
		return err
	}
	l := &life{link: r.Network.NewLink(), logFrom: info.Size(), ended: make(chan struct{})}
	l.doomed.Store(doomed)
	l.Process, err = r.World.Start(m.Instance, l.link, m.log)
	if err != nil {
		return fmt.Errorf("start %s: %w", m.Name, err)
	}
	m.life = l
	r.fleet.mu.Lock()
	r.fleet.links[m] = l.link
	r.fleet.mu.Unlock()
	r.lives.Go(func() {
		defer close(l.ended)
		l.err = l.Wait()
		if !l.doomed.Load() {
			_ = r.fail(fmt.Errorf("%s ended by itself: %v", m.Name, l.err))
		}
	})
	return nil
}

func (l *life) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

// stop ends a member's life, which must be clean.
func (m *member) stop(ctx context.Context) error {
	m.life.doomed.Store(true)
	m.life.Stop()
	ctx, cancel := withWaitLimit(ctx)
	defer cancel()
	select {
	case <-m.life.ended:
	case <-ctx.Done():
		return fmt.Errorf("waiting for %s to stop: %w", m.Name, context.Cause(ctx))
	}
	if m.life.err != nil {
		return fmt.Errorf("%s did not stop cleanly: %w", m.Name, m.life.err)
	}
	return nil
}

func (m *member) kill() (err error) {
	m.life.doomed.Store(true)
	m.StateDir, err = m.life.Kill()
	return err
}

// said counts the times that this life has logged some words.
func (m *member) said(words string) int {
	log, err := os.Open(m.log.Name())
	if err != nil {
		return 0
	}
	defer log.Close()
	text, _ := io.ReadAll(io.NewSectionReader(log, m.life.logFrom, math.MaxInt32))
	return bytes.Count(text, []byte(words))
}

// rebuilds counts the times that this life has said that it throws state away.
func (m *member) rebuilds() int { return m.said("rebuilding from the changelog") }

// dismiss ends whatever still runs, after asking it what it was doing.
func (r *run) dismiss() (err error) {
	for _, m := range r.fleet.all() {
		if m.life != nil && !m.life.hasEnded() {
			m.life.doomed.Store(true)
			m.life.Dump()
			err = errors.Join(err, m.kill())
		}
		r.fleet.remove(m)
	}
	r.lives.Wait()
	return err
}
