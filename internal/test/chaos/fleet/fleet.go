package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// Config describes a fleet.
type Config struct {
	// App is the application's id, which also starts the instances' names.
	App  string
	Seed uint64
	// Instances is how many the group starts with. It scales by one either way, and so many faults may overlap.
	Instances int
	instance.Speed
	AtLeastOnce bool
	// Program calls [instance.Main].
	Program string
	// Settings returns the application's own settings for a member's next life.
	Settings func(*Member) any
	// Kinds are the faults to deal: some of [Kinds], and any of the harness's own.
	Kinds []*Kind
	// CatchUp waits until the application has processed the input that it has now.
	CatchUp func(context.Context) error
	// ExpectedExit, if set, says whether a member that has ended with an error did so for a good reason. See [Member.Said].
	// Such a member stays down until a fault starts it again.
	ExpectedExit func(*Member) bool
}

// Fleet is the instances of one application.
type Fleet struct {
	Config
	run      *Run
	network  *proxy.Network
	group    group
	roster   roster
	schedule schedule
}

// NewFleet returns a fleet that has not started.
func (r *Run) NewFleet(config Config) *Fleet {
	f := &Fleet{
		Config:   config,
		run:      r,
		network:  &proxy.Network{Brokers: r.Network.Brokers, Dial: r.Network.Dial, Latency: r.Network.Latency},
		group:    group{id: config.App, client: r.client, admin: kadm.NewClient(r.client)},
		roster:   roster{taken: map[*Member]bool{}, links: map[*Member]*proxy.Link{}},
		schedule: schedule{counts: map[string]int{}},
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fleets = append(r.fleets, f)
	return f
}

// Start starts the first instances, and returns once each has reached a broker.
func (f *Fleet) Start(ctx context.Context) error {
	for range f.Instances {
		m, err := f.hire()
		if err == nil {
			err = f.Restart(ctx, m)
		}
		if err != nil {
			return err
		}
		f.roster.release(m)
	}
	return nil
}

// AwaitRecovery waits for the configuration's CatchUp, for at most [WaitLimit].
func (f *Fleet) AwaitRecovery(ctx context.Context) error {
	ctx, cancel := WithWaitLimit(ctx)
	defer cancel()
	began := time.Now()
	if err := f.CatchUp(ctx); err != nil {
		return fmt.Errorf("the group %s does not recover: %w", f.App, err)
	}
	f.run.Say("the group %s caught up in %v", f.App, time.Since(began).Round(100*time.Millisecond))
	return nil
}

// AwaitMembers waits until every instance is in the group.
func (f *Fleet) AwaitMembers(ctx context.Context) error {
	for _, m := range f.roster.all() {
		if err := f.group.awaitMember(ctx, m.Name, true); err != nil {
			return fmt.Errorf("the group %s does not recover: %w", f.App, err)
		}
	}
	return nil
}

// Retire stops every instance. Each must end cleanly, or as expected. No call of [Fleet.Inflict] may be in progress.
func (f *Fleet) Retire(ctx context.Context) error {
	for _, m := range f.roster.all() {
		if err := m.stop(ctx); err != nil {
			return err
		}
		f.roster.remove(m)
	}
	return nil
}

// hire adds a member that is taken and has not started. Every other one is static.
func (f *Fleet) hire() (*Member, error) {
	r := &f.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hired++
	name := fmt.Sprint(f.App, "-", r.hired)
	log, err := os.OpenFile(filepath.Join(f.run.Dir, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	m := &Member{
		log: log,
		Settings: instance.Settings{
			App:         f.App,
			Name:        name,
			Static:      r.hired%2 == 0,
			Speed:       f.Speed,
			AtLeastOnce: f.AtLeastOnce,
			Brokers:     f.network.Brokers,
			StateDir:    filepath.Join(f.run.Dir, name),
		},
	}
	r.members = append(r.members, m)
	r.taken[m] = true
	return m, nil
}

// Restart begins the next life of a member that has ended, and returns once it has reached a broker.
func (f *Fleet) Restart(ctx context.Context, m *Member) error {
	if err := f.launch(m, false); err != nil {
		return err
	}
	return Insist(ctx, m.Name+" to connect", func() bool { return m.life.link.Dials.Load() > 0 })
}

// launch begins a member's next life. Unless that is doomed, the run fails if it ends by itself for no expected reason.
func (f *Fleet) launch(m *Member, doomed bool) error {
	fmt.Fprintln(m.log, "== starting", m.Name)
	info, err := m.log.Stat()
	if err != nil {
		return err
	}
	l := &life{link: f.network.NewLink(), logFrom: info.Size(), ended: make(chan struct{})}
	l.doomed.Store(doomed)
	l.Process, err = f.run.World.Start(f.Program, m.Settings, f.Settings(m), l.link, m.log)
	if err != nil {
		return fmt.Errorf("start %s: %w", m.Name, err)
	}
	m.life = l
	f.roster.mu.Lock()
	f.roster.links[m] = l.link
	f.roster.mu.Unlock()
	// A fault may begin the member's next life before this one's end has been judged.
	thisLife := *m
	f.run.lives.Go(func() {
		defer close(l.ended)
		l.err = l.Wait()
		if l.err != nil && f.ExpectedExit != nil && f.ExpectedExit(&thisLife) {
			l.err = nil
		} else if !l.doomed.Load() {
			_ = f.run.Fail(fmt.Errorf("%s ended by itself: %v", m.Name, l.err))
		}
	})
	return nil
}

// dismiss ends whatever still runs, after asking it what it was doing.
func (f *Fleet) dismiss() (err error) {
	for _, m := range f.roster.all() {
		if m.life != nil && !m.life.hasEnded() {
			m.life.doomed.Store(true)
			m.life.Dump()
			err = errors.Join(err, m.Kill())
		}
		f.roster.remove(m)
	}
	return err
}
