package live

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
)

const (
	// Faults begin for the length of a burst. A pause of up to longestPause follows the end of the last.
	burst        = time.Second
	longestPause = 8 * time.Second
	// patience is how long a command runs before new faults wait for its end.
	patience = 6 * time.Second
)

// pacer times the faults around the commands. A savepoint or a cut-over needs a moment in which every task
// runs, so faults must leave it one. That moment is short, so they must also be aimed at it.
type pacer struct {
	suspended atomic.Bool
	aimed     wake.Signal
}

// commandBegins returns the function to call when the command has ended.
func (p *pacer) commandBegins() (ended func()) {
	timer := time.AfterFunc(patience, func() { p.suspended.Store(true) })
	return func() {
		timer.Stop()
		p.suspended.Store(false)
	}
}

// aim ends the pause of one fleet.
func (p *pacer) aim() { p.aimed.Raise() }

// inflict deals bursts of faults until ctx ends.
func (p *pacer) inflict(ctx context.Context, f *fleet.Fleet, random *rand.Rand) {
	// A deck of this size has each kind of fault in its right share.
	const deck = 100
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.aimed:
		case <-time.After(time.Duration(random.Int64N(int64(longestPause)))):
		}
		if !p.suspended.Load() {
			dealing, cancel := context.WithTimeout(ctx, burst)
			_ = f.Inflict(dealing, deck) // A failure ends the run, and so ctx.
			cancel()
		}
	}
}
