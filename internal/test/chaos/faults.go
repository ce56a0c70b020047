package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// kind is a sort of fault.
type kind struct {
	name string
	// share is how many of them a hundred faults hold.
	share int
	// resource is what the fault needs to itself while it runs. A fault without one is
	// given a member to itself.
	resource string
	// possible, if set, says whether a group of some size allows the fault.
	possible func(instances int) bool
	// inflict returns what happened, or nothing if no effect was seen.
	inflict func(*fault, context.Context) (string, error)
}

func kinds() []*kind {
	return []*kind{
		{name: "kill", share: 20, inflict: (*fault).kill},
		{name: "zombie", share: 12, inflict: (*fault).zombie},
		{name: "lost commit reply", share: 18, inflict: (*fault).loseReply},
		{name: "cut connections", share: 18, inflict: (*fault).cut},
		{name: "deleted state", share: 7, inflict: (*fault).deleteState},
		{name: "corrupted state", share: 7, inflict: (*fault).corruptState},
		{
			name:     "scale up",
			share:    5,
			resource: "deploy",
			inflict:  (*fault).scaleUp,
			possible: func(n int) bool { return n < mostInstances },
		},
		{
			name:     "scale down",
			share:    5,
			resource: "deploy",
			inflict:  (*fault).scaleDown,
			possible: func(n int) bool { return n > fewestInstances },
		},
		{name: "rolling restart", share: 4, resource: "deploy", inflict: (*fault).roll},
		{name: "broker kill", share: 4, resource: "broker", inflict: (*fault).killBroker},
	}
}

// fault is one fault in progress.
type fault struct {
	*run
	random *rand.Rand
	victim *member
}

func (f *fault) oneIn(n int) bool { return f.random.IntN(n) == 0 }

func (f *fault) upTo(d time.Duration) time.Duration {
	return time.Duration(f.random.Int64N(d.Milliseconds())) * time.Millisecond
}

// commitKey is the request that makes a commit count.
func (f *fault) commitKey() kmsg.Key {
	if f.AtLeastOnce {
		return kmsg.OffsetCommit
	}
	return kmsg.EndTxn
}

// commitPoint picks a step of a commit.
func (f *fault) commitPoint() proxy.Point {
	keys := []kmsg.Key{kmsg.Produce, f.commitKey()}
	if !f.AtLeastOnce {
		keys = append(keys, kmsg.TxnOffsetCommit)
	}
	return proxy.Point{Key: keys[f.random.IntN(len(keys))], Reply: f.oneIn(2)}
}

// anyPoint picks a step of a commit or, less often, of a rebalance or a takeover.
func (f *fault) anyPoint() proxy.Point {
	if !f.oneIn(4) {
		return f.commitPoint()
	}
	keys := []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.OffsetFetch}
	return proxy.Point{Key: keys[f.random.IntN(len(keys))], Reply: f.oneIn(2)}
}

// catchWait is how long a fault waits for its victim to come to a point.
const catchWait = 3 * time.Second

// catch holds the victim's next message at a point, if it comes, and says when that was.
func (f *fault) catch(ctx context.Context, point proxy.Point) (*proxy.Held, string) {
	ctx, cancel := context.WithTimeout(ctx, catchWait)
	defer cancel()
	held := f.victim.life.link.Catch(ctx, point)
	if held == nil {
		return nil, f.victim.Name
	}
	return held, fmt.Sprintf("%s at %s", f.victim.Name, point)
}

// crash kills the victim at some point. The request in flight may still arrive.
func (f *fault) crash(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, f.anyPoint())
	if f.oneIn(2) {
		defer held.Pass()
	} else {
		defer held.Drop()
	}
	return when, f.victim.kill()
}

func (f *fault) kill(ctx context.Context) (string, error) {
	when, err := f.crash(ctx)
	if err != nil {
		return "", err
	}
	var down time.Duration
	if f.oneIn(4) {
		down = SessionTimeout + f.upTo(time.Second)
	}
	sleep(ctx, down)
	return fmt.Sprintf("%s, down for %v", when, down), f.start(ctx, f.victim)
}

// zombie freezes the victim inside a commit, and wakes it once the group has
// evicted it and has committed without it.
func (f *fault) zombie(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, f.commitPoint())
	if held == nil {
		return "", nil
	}
	defer held.Pass()
	defer f.victim.life.Freeze()()
	frozenAt := time.Now()
	evicting, cancel := withWaitLimit(ctx)
	defer cancel()
	if err := f.auditor.AwaitMember(evicting, f.victim.Name, false); err != nil {
		return "", fmt.Errorf("waiting for the group to evict %s: %w", f.victim.Name, err)
	}
	sleep(ctx, max(SessionTimeout-time.Since(frozenAt), 0)+f.upTo(time.Second))
	commits := f.Network.Commits.Load()
	within(ctx, catchWait, func() bool { return f.Network.Commits.Load() > commits }) // The others may be down too.
	return fmt.Sprintf("%s, frozen for %v", when, time.Since(frozenAt).Round(100*time.Millisecond)), nil
}

// loseReply drops the news that a commit has passed. Sometimes the victim cannot
// ask again until its transaction and its session have timed out.
func (f *fault) loseReply(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, proxy.Point{Key: f.commitKey(), Reply: true})
	if held == nil {
		return "", nil
	}
	if !f.oneIn(6) {
		held.Drop()
		return when, nil
	}
	_, reconnect := f.victim.life.link.Cut(f.Network.Brokers...)
	defer reconnect()
	held.Drop()
	sleep(ctx, TransactionTimeout)
	return fmt.Sprintf("%s, then cut off for %v", when, TransactionTimeout), nil
}

func (f *fault) cut(ctx context.Context) (string, error) {
	brokers, down := f.Network.Brokers, f.upTo(SessionTimeout*3/2)
	if f.oneIn(2) {
		brokers = brokers[f.random.IntN(len(brokers)):][:1]
	}
	held, when := f.catch(ctx, f.anyPoint())
	connections, reconnect := f.victim.life.link.Cut(brokers...)
	defer reconnect()
	held.Pass()
	if connections == 0 {
		return "", nil
	}
	sleep(ctx, down)
	return fmt.Sprintf("%s, %d connections to %d of the brokers for %v", when, connections, len(brokers), down), nil
}

// effectWait is how long a fault waits to see its effect. Others may be in its way.
const effectWait = 8 * time.Second

// works reports whether a member's present life commits soon.
func (m *member) works(ctx context.Context) bool {
	return within(ctx, effectWait, func() bool { return m.life.link.Commits.Load() > 0 })
}

func (f *fault) scaleUp(ctx context.Context) (string, error) {
	m, err := f.hire()
	if err != nil {
		return "", err
	}
	defer f.fleet.release(m)
	if err := f.start(ctx, m); err != nil {
		return "", err
	}
	// It may have to warm up first, and another try would cost a scale down as well.
	if !within(ctx, 4*effectWait, func() bool { return m.life.link.Commits.Load() > 0 }) {
		return "", nil
	}
	return fmt.Sprintf("%s makes %d", m.Name, len(f.fleet.all())), nil
}

// reserve waits until a member that accept allows is free, and takes it.
func (f *fault) reserve(ctx context.Context, accept func(*member) bool) (m *member, err error) {
	err = insist(ctx, "an instance to be free of other faults", func() bool {
		m = f.fleet.take(f.random, accept)
		return m != nil
	})
	return m, err
}

func anyone(*member) bool { return true }

func (f *fault) scaleDown(ctx context.Context) (string, error) {
	m, err := f.reserve(ctx, anyone)
	if err == nil {
		err = m.stop(ctx)
	}
	if err != nil {
		return "", err
	}
	f.fleet.remove(m)
	return fmt.Sprintf("%s leaves %d", m.Name, len(f.fleet.all())), nil
}

func (f *fault) roll(ctx context.Context) (string, error) {
	done := map[*member]bool{}
	for range f.fleet.all() {
		m, err := f.reserve(ctx, func(m *member) bool { return !done[m] })
		if err == nil {
			err = m.stop(ctx)
		}
		if err == nil {
			err = f.start(ctx, m)
		}
		if err != nil {
			return "", err
		}
		m.works(ctx)
		done[m] = true
		f.fleet.release(m)
	}
	return fmt.Sprint(len(done), " instances"), nil
}

func (f *fault) killBroker(ctx context.Context) (string, error) {
	broker, down := f.random.IntN(len(f.Network.Brokers)), f.upTo(3*time.Second)
	f.fleet.mu.Lock()
	links := slices.Collect(maps.Values(f.fleet.links))
	f.fleet.mu.Unlock()
	return fmt.Sprintf("broker %d, started again after %v", broker, down), f.World.KillBroker(ctx, broker, down, links)
}
