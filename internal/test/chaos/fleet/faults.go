package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// Kind is a sort of fault.
type Kind struct {
	Name string
	// Share is how many of them a hundred faults hold.
	Share int
	// Resource is what the fault needs to itself while it runs, among all fleets. A fault without one is
	// given a member to itself.
	Resource string
	// Targets, if set, says which members can be the victim. The fault waits until one of them is free.
	Targets func(*Member) bool
	// possible, if set, says whether the fault can happen to a group that has grown by so many instances.
	possible func(growth int) bool
	// Inflict returns what happened, or nothing if no effect was seen.
	Inflict func(*Fault, context.Context) (string, error)
}

// deploy is the resource of the faults that start and stop whole instances. Each fleet has its own.
const deploy = "deploy"

// Kinds returns the faults that any application can meet, without those named.
func Kinds(without ...string) []*Kind {
	return slices.DeleteFunc(allKinds(), func(k *Kind) bool { return slices.Contains(without, k.Name) })
}

func allKinds() []*Kind {
	return []*Kind{
		{Name: "kill", Share: 11, Inflict: (*Fault).kill},
		{Name: "zombie", Share: 6, Inflict: (*Fault).zombie},
		{Name: "commit after eviction", Share: 3, Inflict: (*Fault).commitAfterEviction},
		{Name: "lost commit reply", Share: 10, Inflict: (*Fault).loseReply},
		{Name: "cut connections", Share: 11, Inflict: (*Fault).cut},
		{Name: "delayed message", Share: 11, Inflict: (*Fault).delay},
		{Name: "request sent twice", Share: 12, Inflict: (*Fault).sendTwice},
		{Name: "damaged write", Share: 5, Inflict: (*Fault).damageWrite},
		{Name: "fenced producer", Share: 5, Inflict: (*Fault).fence},
		{Name: "quota", Share: 4, Inflict: (*Fault).quota},
		{Name: "deleted state", Share: 4, Inflict: (*Fault).deleteState},
		{Name: "corrupted state", Share: 4, Inflict: (*Fault).corruptState},
		{Name: "changed topology", Share: 4, Inflict: (*Fault).changeTopology},
		{
			Name:     "scale up",
			Share:    3,
			Resource: deploy,
			Inflict:  (*Fault).scaleUp,
			possible: func(growth int) bool { return growth < 1 },
		},
		{
			Name:     "scale down",
			Share:    3,
			Resource: deploy,
			Inflict:  (*Fault).scaleDown,
			possible: func(growth int) bool { return growth > -1 },
		},
		{Name: "lost offsets", Share: 1, Resource: deploy, Inflict: (*Fault).loseOffsets},
		{Name: "rolling restart", Share: 1, Resource: deploy, Inflict: (*Fault).roll},
		{Name: "broker kill", Share: 2, Resource: "broker", Inflict: (*Fault).killBroker},
	}
}

// NeedTransactions names the kinds of fault that can have no effect under at-least-once.
func NeedTransactions() []string {
	return []string{"commit after eviction", "request sent twice", "fenced producer"}
}

// Fault is one fault in progress.
type Fault struct {
	*Fleet
	Random *rand.Rand
	// Victim is nil if the fault has a resource.
	Victim *Member
}

// OneIn is true one time in n.
func (f *Fault) OneIn(n int) bool { return f.Random.IntN(n) == 0 }

// UpTo returns a random length of time below d.
func (f *Fault) UpTo(d time.Duration) time.Duration {
	return time.Duration(f.Random.Int64N(d.Milliseconds())) * time.Millisecond
}

// commitKey is the request that makes a commit count.
func (f *Fault) commitKey() kmsg.Key {
	if f.AtLeastOnce {
		return kmsg.OffsetCommit
	}
	return kmsg.EndTxn
}

// commitPoint picks a step of a commit.
func (f *Fault) commitPoint() proxy.Point {
	keys := []kmsg.Key{kmsg.Produce, f.commitKey()}
	if !f.AtLeastOnce {
		keys = append(keys, kmsg.TxnOffsetCommit)
	}
	return proxy.Point{Key: keys[f.Random.IntN(len(keys))], Reply: f.OneIn(2)}
}

// openPoint picks a step of a commit at which its transaction has yet to end.
func (f *Fault) openPoint() proxy.Point {
	point := f.commitPoint()
	point.Reply = point.Reply && point.Key != kmsg.EndTxn
	return point
}

// anyPoint picks a step of a commit or, less often, of a rebalance or a takeover.
func (f *Fault) anyPoint() proxy.Point {
	if !f.OneIn(4) {
		return f.commitPoint()
	}
	keys := []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.OffsetFetch}
	return proxy.Point{Key: keys[f.Random.IntN(len(keys))], Reply: f.OneIn(2)}
}

// catchWait is how long a fault waits for its victim to come to a point.
const catchWait = 3 * time.Second

// catch holds the victim's next message at a point, if it comes, and says when that was.
func (f *Fault) catch(ctx context.Context, point proxy.Point) (*proxy.Held, string) {
	return f.catchWithin(ctx, f.Scaled(catchWait), point)
}

func (f *Fault) catchWithin(ctx context.Context, limit time.Duration, point proxy.Point) (*proxy.Held, string) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	held := f.Victim.life.link.Catch(ctx, point)
	if held == nil {
		return nil, f.Victim.Name
	}
	return held, fmt.Sprintf("%s at %s", f.Victim.Name, point)
}

// crash kills the victim at some point. The request in flight may still arrive.
func (f *Fault) crash(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, f.anyPoint())
	if f.OneIn(2) {
		defer held.Pass()
	} else {
		defer held.Drop()
	}
	return when, f.Victim.Kill()
}

// stopOrCrash ends the victim's life in either way.
func (f *Fault) stopOrCrash(ctx context.Context) error {
	if f.OneIn(2) {
		return f.Victim.stop(ctx)
	}
	_, err := f.crash(ctx)
	return err
}

func (f *Fault) kill(ctx context.Context) (string, error) {
	when, err := f.crash(ctx)
	if err != nil {
		return "", err
	}
	var down time.Duration
	if f.OneIn(4) {
		down = f.SessionTimeout() + f.UpTo(f.SessionTimeout()/2)
	}
	wake.Sleep(ctx, down)
	return fmt.Sprintf("%s, down for %v", when, down), f.Restart(ctx, f.Victim)
}

// zombie freezes the victim inside a commit, and wakes it once the group has
// evicted it and has committed without it.
func (f *Fault) zombie(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, f.commitPoint())
	if held == nil {
		return "", nil
	}
	defer held.Pass()
	defer f.Victim.Freeze()()
	frozenAt := time.Now()
	if err := f.AwaitEviction(ctx); err != nil {
		return "", err
	}
	wake.Sleep(ctx, max(f.SessionTimeout()-time.Since(frozenAt), 0)+f.UpTo(f.SessionTimeout()/2))
	commits := f.network.Commits.Load()
	Within(ctx, f.Scaled(catchWait), func() bool { return f.network.Commits.Load() > commits }) // The others may be down too.
	return fmt.Sprintf("%s, frozen for %v", when, time.Since(frozenAt).Round(100*time.Millisecond)), nil
}

// AwaitEviction waits until the victim is out of the group.
func (f *Fault) AwaitEviction(ctx context.Context) error {
	ctx, cancel := WithWaitLimit(ctx)
	defer cancel()
	if err := f.group.awaitMember(ctx, f.Victim.Name, false); err != nil {
		return fmt.Errorf("waiting for the group to evict %s: %w", f.Victim.Name, err)
	}
	return nil
}

// commitAfterEviction has a zombie's EndTxn arrive while the next owners recover its tasks. Its offsets are in the transaction
// already, so the commit passes. The leader would abort it first, and is therefore kept from listing the open transactions.
func (f *Fault) commitAfterEviction(ctx context.Context) (string, error) {
	held, when := f.catch(ctx, proxy.Point{Key: kmsg.EndTxn})
	if held == nil {
		return "", nil
	}
	defer held.Drop()
	defer f.Victim.Freeze()()
	wake.Sleep(ctx, f.SessionTimeout()/2) // No eviction comes sooner, so the others need not be held up yet.
	defer f.network.HoldBack(kmsg.ListTransactions)()
	if err := f.AwaitEviction(ctx); err != nil {
		return "", err
	}
	wake.Sleep(ctx, f.SessionTimeout()/4+f.UpTo(f.SessionTimeout()/4)) // The others hear of it by heartbeat.
	if !f.deliver(ctx, held) {
		return "", nil
	}
	return when, nil
}

// deliver reports whether a broker has answered a copy of a request. Another fault may have taken it away.
func (f *Fault) deliver(ctx context.Context, held *proxy.Held) bool {
	ctx, cancel := context.WithTimeout(ctx, f.Scaled(catchWait))
	defer cancel()
	return held.Deliver(ctx) == nil
}

// effectWait is how long a fault waits to see its effect. Others may be in its way.
const effectWait = 8 * time.Second

// works reports whether a member's present life commits soon.
func (m *Member) works(ctx context.Context) bool {
	return Within(ctx, effectWait, func() bool { return m.life.link.Commits.Load() > 0 })
}

func (f *Fault) killBroker(ctx context.Context) (string, error) {
	broker, down := f.Random.IntN(len(f.network.Brokers)), f.UpTo(f.SessionTimeout()*3/2)
	return fmt.Sprintf("broker %d, started again after %v", broker, down), f.run.World.KillBroker(ctx, broker, down, f.run.links())
}
