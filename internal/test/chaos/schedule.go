package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// catchUpEvery is the number of faults after which the group must have caught
// up, so that no stage sits a run out.
const catchUpEvery = 25

// schedule deals out the faults of a run. The seed fixes their order, but one that
// cannot start yet lets the next go first.
type schedule struct {
	mu    sync.Mutex
	queue []*kind
	// running counts the faults in progress, and busyResources says which are in use.
	running       int
	busyResources map[string]bool
	counts        map[string]int
}

// deal returns at least so many faults, with each kind among them.
func deal(random *rand.Rand, faults int, without []string) (deck []*kind) {
	all := slices.DeleteFunc(kinds(), func(k *kind) bool { return slices.Contains(without, k.name) })
	for _, k := range all {
		deck = append(deck, slices.Repeat([]*kind{k}, max(k.share*faults/100, 1))...)
	}
	for i := 0; len(deck) < faults; i++ {
		deck = append(deck, all[i%len(all)])
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// next reserves what the first possible fault needs. Done says that none is left.
func (r *run) next(random *rand.Rand) (k *kind, victim *member, done bool) {
	s := &r.schedule
	s.mu.Lock()
	defer s.mu.Unlock()
	growth := len(r.fleet.all()) - r.Instances
	for i := 0; i < len(s.queue) && s.running < r.Instances; i++ {
		k := s.queue[i]
		if k.resource == "" {
			victim = r.fleet.take(random, anyone)
			if victim == nil {
				continue
			}
		} else if s.busyResources[k.resource] || k.possible != nil && !k.possible(growth) {
			continue
		}
		s.queue = slices.Delete(s.queue, i, i+1)
		s.busyResources[k.resource] = true
		s.running++
		return k, victim, false
	}
	if s.running == 0 && len(s.queue) > 0 {
		// Only scaling is left, and the group is at its limit. The opposite makes room.
		all := kinds()
		s.queue = append(s.queue, all[slices.IndexFunc(all, func(k *kind) bool {
			return k.possible != nil && k.possible(growth)
		})])
	}
	return nil, nil, s.running == 0 && len(s.queue) == 0
}

// finish counts a fault that had an effect, and queues any other again.
func (r *run) finish(k *kind, number int, effect string) {
	s := &r.schedule
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running--
	s.busyResources[k.resource] = false
	if effect == "" {
		s.queue = append(s.queue, k)
		effect = "no effect seen, so not counted"
	} else {
		s.counts[k.name]++
	}
	r.say("#%d %s: %s", number, k.name, effect)
}

// inflictAll returns when every fault has taken effect and has ended.
func (r *run) inflictAll(ctx context.Context) error {
	var faults sync.WaitGroup
	defer faults.Wait()
	r.schedule.queue = deal(rand.New(rand.NewPCG(r.Seed, 1)), r.Faults, r.Without)
	for number, limit := 1, 3*len(r.schedule.queue); number <= limit; number++ {
		f := &fault{run: r, random: rand.New(rand.NewPCG(r.Seed, uint64(1+number)))}
		sleep(ctx, f.upTo(r.Scaled(200*time.Millisecond)))
		commits := r.Network.Commits.Load()
		if err := insist(ctx, "a commit", func() bool { return r.Network.Commits.Load() > commits }); err != nil {
			return r.fail(err)
		}
		var k *kind
		var done bool
		err := insist(ctx, "a fault to end", func() bool {
			k, f.victim, done = r.next(f.random)
			return k != nil || done
		})
		if err != nil || done {
			return r.fail(err)
		}
		r.say("#%d %s begins", number, k.name)
		faults.Go(func() {
			effect, err := k.inflict(f, ctx)
			if r.fail(err) == nil && ctx.Err() == nil {
				r.fleet.release(f.victim)
				r.finish(k, number, effect)
			}
		})
		if number%catchUpEvery == 0 {
			if err := r.catchUp(ctx); err != nil {
				return r.fail(err)
			}
		}
	}
	return r.fail(errors.New("two in three faults had no effect"))
}
