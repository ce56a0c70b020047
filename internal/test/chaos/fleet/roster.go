package fleet

import (
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// roster is the running instances.
type roster struct {
	mu      sync.Mutex
	members []*Member
	taken   map[*Member]bool
	links   map[*Member]*proxy.Link
	hired   int
}

// take reserves a random member that accept allows, or returns nil.
func (r *roster) take(random *rand.Rand, accept func(*Member) bool) *Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	free := slices.DeleteFunc(slices.Clone(r.members), func(m *Member) bool { return r.taken[m] || !accept(m) })
	if len(free) == 0 {
		return nil
	}
	m := free[random.IntN(len(free))]
	r.taken[m] = true
	return m
}

func (r *roster) release(m *Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.taken, m)
}

func (r *roster) all() []*Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.members)
}

func (r *roster) remove(m *Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = slices.DeleteFunc(r.members, func(other *Member) bool { return other == m })
	delete(r.links, m)
	_ = m.log.Close()
}
