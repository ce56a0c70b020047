package queryserver

import (
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
)

// maxHeld bounds the requests that an instance holds. It is half of those that its HTTP handler
// takes at once, so that waits leave room for other queries. The rest are answered at once.
const maxHeld = 128

// commitSignal tells held requests of a task's commits. It allocates only while some wait.
type commitSignal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next returns a channel that the next commit closes.
func (s *commitSignal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *commitSignal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// readOnChange reads again after each of a task's commits, until the row differs from the one that
// the caller has or the hold ends. Each read is admitted as any other is.
func readOnChange(
	ctx context.Context, gate *Gate, hold *storequery.Hold, read func() (storequery.Result, error),
) (storequery.Result, error) {
	end := time.After(time.Duration(min(hold.Millis, storequery.MaxHold.Milliseconds())) * time.Millisecond)
	for {
		// Before the read, or a commit between the two would wake nobody.
		committed := gate.commits.next()
		result, err := read()
		if err != nil || storequery.Revision(result.Rows) != hold.Revision {
			return result, err
		}
		select {
		case <-committed:
		case <-end:
			return read()
		case <-ctx.Done():
			return storequery.Result{}, ctx.Err()
		}
	}
}
