package recovery

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Kept holds stores open from one instance of an application to the next, so that a change of topics
// costs no reopening, no cold cache, and no restore of the stores in memory. They prove themselves
// again like any that have just been opened. The zero value is ready, and it is safe for concurrent use.
type Kept struct {
	// mu is held while stores close, so that nobody opens their directory meanwhile.
	mu     sync.Mutex
	states map[string]*bytestore.State
}

func (k *Kept) put(directory string, state *bytestore.State) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.states == nil {
		k.states = map[string]*bytestore.State{}
	}
	k.states[directory] = state
}

// take returns a directory's open stores, or nil.
func (k *Kept) take(directory string) *bytestore.State {
	k.mu.Lock()
	defer k.mu.Unlock()
	state := k.states[directory]
	delete(k.states, directory)
	return state
}

// Close closes the stores that no task has taken.
func (k *Kept) Close() (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, directory := range slices.Sorted(maps.Keys(k.states)) {
		err = errors.Join(err, k.states[directory].Close())
	}
	clear(k.states)
	return err
}
