package runtime

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/wake"
)

const (
	// probeAfter is the silence after which an instance asks for an answer. One that fetches never gets so far.
	probeAfter = time.Second
	// unreachableAfter is how long that question may go without an answer from any broker.
	unreachableAfter = 3 * time.Second
)

// reachability tells an outage from a quiet cluster. As a hook of the process's clients it hears every answer.
// Silence counts only once a question has been asked, so a process that was suspended does not blame Kafka.
// It is safe for concurrent use.
type reachability struct {
	mu      sync.Mutex
	heardAt time.Time
	// askedAt is when the first question since heardAt was asked, or zero.
	askedAt time.Time
}

// OnBrokerRead implements [kgo.HookBrokerRead].
func (r *reachability) OnBrokerRead(_ kgo.BrokerMetadata, _ int16, _ int, _, _ time.Duration, err error) {
	if err != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heardAt = time.Now()
	r.askedAt = time.Time{}
}

// expectAnswer says that the caller is about to ask the brokers something.
func (r *reachability) expectAnswer(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.askedAt.IsZero() {
		r.askedAt = now
	}
}

func (r *reachability) silentFor(now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return now.Sub(r.heardAt)
}

// unreachableSince returns when the outage began, or the zero time if there is none.
func (r *reachability) unreachableSince(now time.Time) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.askedAt.IsZero() || now.Sub(r.askedAt) < unreachableAfter:
		return time.Time{}
	case r.heardAt.IsZero():
		return r.askedAt
	}
	return r.heardAt
}

// probe asks for an answer whenever the brokers have been silent, until ctx ends.
func (r *reachability) probe(ctx context.Context, client *kgo.Client) {
	for wake.Sleep(ctx, probeAfter/2) {
		if now := time.Now(); r.silentFor(now) >= probeAfter {
			r.expectAnswer(now)
			// The hook hears the answer. A deadline would close a connection that other requests share.
			_ = client.Ping(ctx)
		}
	}
}
