package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
)

// catchUpEvery is the number of faults after which the group must have caught
// up, so that no stage sits a run out.
const catchUpEvery = 25

// schedule deals out the faults of a fleet. The seed fixes their order, but one that
// cannot start yet lets the next go first. The run's lock guards it.
type schedule struct {
	queue []*Kind
	// running counts the faults in progress, and begun all that there have been.
	running, begun int
	counts         map[string]int
}

// deal returns at least so many faults, with each kind among them.
func deal(random *rand.Rand, faults int, all []*Kind) (deck []*Kind) {
	for _, k := range all {
		deck = append(deck, slices.Repeat([]*Kind{k}, max(k.Share*faults/100, 1))...)
	}
	for i := 0; len(deck) < faults; i++ {
		deck = append(deck, all[i%len(all)])
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func (f *Fleet) resourceOf(k *Kind) string {
	if k.Resource == deploy {
		return deploy + " " + f.App
	}
	return k.Resource
}

// next reserves what the first possible fault needs. Done says that none is left.
func (f *Fleet) next(random *rand.Rand) (k *Kind, victim *Member, done bool) {
	s := &f.schedule
	f.run.mu.Lock()
	defer f.run.mu.Unlock()
	growth := len(f.roster.all()) - f.Instances
	for i := 0; i < len(s.queue) && s.running < f.Instances; i++ {
		k := s.queue[i]
		if k.Resource == "" {
			victim = f.roster.take(random, func(m *Member) bool { return k.Targets == nil || k.Targets(m) })
			if victim == nil {
				continue
			}
		} else if f.run.busy[f.resourceOf(k)] || k.possible != nil && !k.possible(growth) {
			continue
		}
		s.queue = slices.Delete(s.queue, i, i+1)
		f.run.busy[f.resourceOf(k)] = true
		s.running++
		return k, victim, false
	}
	if s.running == 0 && len(s.queue) > 0 && !slices.ContainsFunc(s.queue, func(k *Kind) bool { return k.possible == nil }) {
		// Only scaling is left, and the group is at its limit. The opposite makes room.
		all := allKinds()
		s.queue = append(s.queue, all[slices.IndexFunc(all, func(k *Kind) bool {
			return k.possible != nil && k.possible(growth)
		})])
	}
	return nil, nil, s.running == 0 && len(s.queue) == 0
}

// finish counts a fault that had an effect, and queues any other again.
func (f *Fleet) finish(k *Kind, number int, effect string) {
	s := &f.schedule
	f.run.mu.Lock()
	defer f.run.mu.Unlock()
	s.running--
	f.run.busy[f.resourceOf(k)] = false
	if effect == "" {
		s.queue = append(s.queue, k)
		effect = "no effect seen, so not counted"
	} else {
		s.counts[k.Name]++
	}
	f.run.Say("%s #%d %s: %s", f.App, number, k.Name, effect)
}

// Inflict deals at least so many faults, and returns when each has taken effect and has ended. If ctx ends first, it
// deals no more and lets those in progress finish. It returns the run's failure, if there is one. Calls must not overlap.
func (f *Fleet) Inflict(ctx context.Context, faults int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.run.ctx, cancel)()
	var inProgress sync.WaitGroup
	if err := f.dealAll(ctx, faults, &inProgress); ctx.Err() == nil {
		_ = f.run.Fail(err)
	}
	inProgress.Wait()
	return context.Cause(f.run.ctx)
}

func (f *Fleet) dealAll(ctx context.Context, faults int, inProgress *sync.WaitGroup) error {
	s := &f.schedule
	s.queue = deal(rand.New(rand.NewPCG(f.Seed, uint64(1+s.begun))), faults, f.Kinds)
	for range 3 * len(s.queue) {
		number := s.begun + 1
		fault := &Fault{Fleet: f, Random: rand.New(rand.NewPCG(f.Seed, uint64(1+number)))}
		wake.Sleep(ctx, fault.UpTo(f.Scaled(200*time.Millisecond)))
		commits := f.network.Commits.Load()
		if err := Insist(ctx, "a commit", func() bool { return f.network.Commits.Load() > commits }); err != nil || ctx.Err() != nil {
			return err
		}
		var k *Kind
		var done bool
		err := Insist(ctx, "a fault to end", func() bool {
			k, fault.Victim, done = f.next(fault.Random)
			return k != nil || done
		})
		if err != nil || done {
			return err
		}
		s.begun = number
		f.run.Say("%s #%d %s begins", f.App, number, k.Name)
		inProgress.Go(func() {
			effect, err := k.Inflict(fault, f.run.ctx)
			if f.run.Fail(err) == nil && f.run.ctx.Err() == nil {
				f.roster.release(fault.Victim)
				f.finish(k, number, effect)
			}
		})
		if number%catchUpEvery == 0 {
			if err := f.AwaitRecovery(ctx); err != nil {
				return err
			}
		}
	}
	return errors.New("two in three faults had no effect")
}

// Summarize lists the faults that took effect in the run's account, and returns their number.
func (f *Fleet) Summarize() (faults int) {
	f.run.mu.Lock()
	defer f.run.mu.Unlock()
	var parts []string
	for _, k := range f.Kinds {
		faults += f.schedule.counts[k.Name]
		parts = append(parts, fmt.Sprint(k.Name, " ", f.schedule.counts[k.Name]))
	}
	f.run.Say("%s: %d commits; %s", f.App, f.network.Commits.Load(), strings.Join(parts, ", "))
	return faults
}
