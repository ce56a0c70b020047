package snapshot

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
)

const (
	// readPatience is how long a read or a listing may be silent. It is short, since a task may be waiting to start.
	readPatience = 3 * time.Second
	// writePatience is how long a write may take. A driver does not show its progress.
	writePatience = time.Minute
	// longestRequest ends a request that is never silent for long, and yet does not finish.
	longestRequest = 2 * time.Minute
	// A request is given up after so many failures, or so many silences.
	mostFailures, mostSilences = 4, 2
	firstRetryPause            = 25 * time.Millisecond
	// mostAbandoned bounds the calls that are left in a store which ignores their contexts, as a dead file server does.
	mostAbandoned = 64
	// filesAtOnce is how many requests one download or collection has in flight.
	filesAtOnce = 4
)

// ErrNoAnswer is wrapped by the error of a request that timed out.
var ErrNoAnswer = errors.New("the bucket does not answer")

// call is one try of a request. It reports each sign of life through progress. It may
// be left running, so it hands over its results only by returning them.
type call[T any] func(ctx context.Context, progress func()) (T, error)

// request repeats a call that fails. It returns as soon as ctx ends, whatever the store does.
func request[T any](ctx context.Context, b *Bucket, patience time.Duration, do call[T]) (T, error) {
	silences := 0
	for failures := 1; ; failures++ {
		result, err := try(ctx, b, patience, do)
		if errors.Is(err, ErrNoAnswer) {
			silences++
		}
		// Damage may have happened on the way, so it is worth another try.
		unusable, _ := errors.AsType[*UnusableError](err)
		final := unusable != nil && unusable.Reason != reasonDamaged
		if err == nil || final || failures == mostFailures || silences == mostSilences {
			return result, err
		}
		if !wake.Sleep(ctx, firstRetryPause<<(2*(failures-1))) {
			return result, ctx.Err()
		}
	}
}

func try[T any](ctx context.Context, b *Bucket, patience time.Duration, do call[T]) (none T, _ error) {
	if b.abandoned.Load() >= mostAbandoned {
		return none, fmt.Errorf("%w: %d earlier requests have not returned", ErrNoAnswer, mostAbandoned)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("%w: it was silent for %v", ErrNoAnswer, patience)) })
	defer silence.Stop()
	limit := time.AfterFunc(longestRequest, func() { cancel(fmt.Errorf("%w: a request took %v", ErrNoAnswer, longestRequest)) })
	defer limit.Stop()

	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		result, err := do(ctx, func() { silence.Reset(patience) })
		done <- outcome{result, err}
	}()
	select {
	case o := <-done:
		if o.err == nil || ctx.Err() == nil {
			return o.result, o.err
		}
	case <-ctx.Done():
		b.abandoned.Add(1)
		go func() {
			<-done
			b.abandoned.Add(-1)
		}()
	}
	return none, context.Cause(ctx)
}

// forEach works on a few items at a time, and stops at the first error.
func forEach[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	permits := make(chan struct{}, filesAtOnce)
	var running sync.WaitGroup
	for _, item := range items {
		permits <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		running.Go(func() {
			defer func() { <-permits }()
			if err := work(ctx, item); err != nil {
				cancel(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
