package pgchaos

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/pgtest"
)

// catchWait is how long a fault waits for its victim to come to a statement.
const catchWait = 3 * time.Second

// tap is one pool's way to the database. It is safe for concurrent use.
type tap struct {
	*pgtest.Proxy

	mu sync.Mutex
	// seen has the last time that each command, such as "COMMIT", completed.
	seen map[string]time.Time
	// awaited is empty, or the command whose next reply meets the action.
	awaited string
	action  pgtest.Action
}

func newTap(url string) (*tap, error) {
	proxy, err := pgtest.NewProxy(url)
	if err != nil {
		return nil, err
	}
	t := &tap{Proxy: proxy, seen: map[string]time.Time{}}
	proxy.On(t.judge)
	return t, nil
}

func (t *tap) judge(tag string) pgtest.Action {
	command, _, _ := strings.Cut(tag, " ")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen[command] = time.Now()
	if command != t.awaited {
		return pgtest.Pass
	}
	t.awaited = ""
	return t.action
}

// lately reports whether a command has completed in the last second.
func (t *tap) lately(command string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.seen[command]) < time.Second
}

// catch acts on the next reply to a command, and reports whether one came.
func (t *tap) catch(ctx context.Context, command string, action pgtest.Action) bool {
	t.mu.Lock()
	t.awaited, t.action = command, action
	t.mu.Unlock()
	fleet.Within(ctx, catchWait, func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.awaited == ""
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	caught := t.awaited == ""
	t.awaited = ""
	return caught
}
