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
	// possible, if set, says whether the fault can happen to a group that has grown by so many instances.
	possible func(growth int) bool
	// inflict returns what happened, or nothing if no effect was seen.
	inflict func(*fault, context.Context) (string, error)
}

func kinds() []*kind {
	return []*kind{
		{name: "kill", share: 11, inflict: (*fault).kill},
		{name: "zombie", share: 6, inflict: (*fault).zombie},
		{name: "commit after eviction", share: 3, inflict: (*fault).commitAfterEviction},
		{name: "lost commit reply", share: 10, inflict: (*fault).loseReply},
		{name: "cut connections", share: 11, inflict: (*fault).cut},
		{name: "delayed message", share: 11, inflict: (*fault).delay},
		{name: "request sent twice", share: 12, inflict: (*fault).sendTwice},
		{name: "damaged write", share: 5, inflict: (*fault).damageWrite},
		{name: "fenced producer", share: 5, inflict: (*fault).fence},
		{name: "quota", share: 4, inflict: (*fault).quota},
		{name: "deleted state", share: 4, inflict: (*fault).deleteState},
		{name: "corrupted state", share: 4, inflict: (*fault).corruptState},
		{name: "changed topology", share: 4, inflict: (*fault).changeTopology},
		{
			name:     "scale up",
			share:    3,
			resource: "deploy",
			inflict:  (*fault).scaleUp,
			possible: func(growth int) bool { return growth < 1 },
		},
		{
			name:     "scale down",
			share:    3,
			resource: "deploy",
			inflict:  (*fault).scaleDown,
			possible: func(growth int) bool { return growth > -1 },
		},
		{name: "lost offsets", share: 1, resource: "deploy", inflict: (*fault).loseOffsets},
		{name: "rolling restart", share: 1, resource: "deploy", inflict: (*fault).roll},
		{name: "broker kill", share: 2, resource: "broker", inflict: (*fault).killBroker},
	}
}

// NeedTransactions names the kinds of fault that can have no effect under at-least-once.
func NeedTransactions() []string {
	return []string{"commit after eviction", "request sent twice", "fenced producer"}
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

// openPoint picks a step of a commit at which its transaction has yet to end.
func (f *fault) openPoint() proxy.Point {
	point := f.commitPoint()
	point.Reply = point.Reply && point.Key != kmsg.EndTxn
	return point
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
	return f.catchWithin(ctx, f.Scaled(catchWait), point)
}

func (f *fault) catchWithin(ctx context.Context, limit time.Duration, point proxy.Point) (*proxy.Held, string) {
	ctx, cancel := context.WithTimeout(ctx, limit)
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

// stopOrCrash ends the victim's life in either way.
func (f *fault) stopOrCrash(ctx context.Context) error {
	if f.oneIn(2) {
		return f.victim.stop(ctx)
	}
	_, err := f.crash(ctx)
	return err
}

func (f *fault) kill(ctx context.Context) (string, error) {
	when, err := f.crash(ctx)
	if err != nil {
		return "", err
	}
	var down time.Duration
	if f.oneIn(4) {
		down = f.SessionTimeout() + f.upTo(f.SessionTimeout()/2)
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
	if err := f.awaitEviction(ctx); err != nil {
		return "", err
	}
	sleep(ctx, max(f.SessionTimeout()-time.Since(frozenAt), 0)+f.upTo(f.SessionTimeout()/2))
	commits := f.Network.Commits.Load()
	within(ctx, f.Scaled(catchWait), func() bool { return f.Network.Commits.Load() > commits }) // The others may be down too.
	return fmt.Sprintf("%s, frozen for %v", when, time.Since(frozenAt).Round(100*time.Millisecond)), nil
}

func (f *fault) awaitEviction(ctx context.Context) error {
	ctx, cancel := withWaitLimit(ctx)
	defer cancel()
	if err := f.auditor.AwaitMember(ctx, f.victim.Name, false); err != nil {
		return fmt.Errorf("waiting for the group to evict %s: %w", f.victim.Name, err)
	}
	return nil
}

// commitAfterEviction has a zombie's EndTxn arrive while the next owners recover its tasks. Its offsets are in the transaction
// already, so the commit passes. The leader would abort it first, and is therefore kept from listing the open transactions.
func (f *fault) commitAfterEviction(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, proxy.Point{Key: kmsg.EndTxn})
	if held == nil {
		return "", nil
	}
	defer held.Drop()
	defer f.victim.life.Freeze()()
	sleep(ctx, f.SessionTimeout()/2) // No eviction comes sooner, so the others need not be held up yet.
	defer f.Network.HoldBack(kmsg.ListTransactions)()
	if err := f.awaitEviction(ctx); err != nil {
		return "", err
	}
	sleep(ctx, f.SessionTimeout()/4+f.upTo(f.SessionTimeout()/4)) // The others hear of it by heartbeat.
	if !f.deliver(ctx, held) {
		return "", nil
	}
	return when, nil
}

// deliver reports whether a broker has answered a copy of a request. Another fault may have taken it away.
func (f *fault) deliver(ctx context.Context, held *proxy.Held) bool {
	ctx, cancel := context.WithTimeout(ctx, f.Scaled(catchWait))
	defer cancel()
	return held.Deliver(ctx) == nil
}

// effectWait is how long a fault waits to see its effect. Others may be in its way.
const effectWait = 8 * time.Second

// works reports whether a member's present life commits soon.
func (m *member) works(ctx context.Context) bool {
	return within(ctx, effectWait, func() bool { return m.life.link.Commits.Load() > 0 })
}

func (f *fault) killBroker(ctx context.Context) (string, error) {
	broker, down := f.random.IntN(len(f.Network.Brokers)), f.upTo(f.SessionTimeout()*3/2)
	f.fleet.mu.Lock()
	links := slices.Collect(maps.Values(f.fleet.links))
	f.fleet.mu.Unlock()
	return fmt.Sprintf("broker %d, started again after %v", broker, down), f.World.KillBroker(ctx, broker, down, links)
}
