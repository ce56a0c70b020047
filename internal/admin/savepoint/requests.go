package savepoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/storage/objectstore"
)

// How long a bucket's failures are retried. A first request gives up sooner, as its failure is often a wrong setting.
const (
	requestPatience  = 15 * time.Second
	transferPatience = time.Minute
)

const (
	// silenceLimit ends a request that moves no data.
	silenceLimit = 30 * time.Second
	// damagedReads is how often content must be wrong before the fault is taken for the object's, and not the network's.
	damagedReads = 4

	firstPause, longestPause = 20 * time.Millisecond, 2 * time.Second
)

// request is one try at something in a bucket. A long one calls moved as it goes.
type request func(ctx context.Context, moved func()) error

// retry repeats a request until it passes, or has been failing for patience. An object that does not
// exist and a failure of the local disk are final.
func (l Location) retry(ctx context.Context, verb string, patience time.Duration, request request) error {
	var firstFailure time.Time
	damages := 0
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := whileMoving(ctx, request)
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		if errors.Is(err, ErrDamaged) {
			damages++
		}
		_, local := errors.AsType[diskError](err)
		switch {
		case err == nil || local || damages == damagedReads || errors.Is(err, objectstore.ErrNotFound):
			return err
		case time.Since(firstFailure) > patience:
			return outageError{fmt.Errorf("%s %q: %w: check the bucket's address and credentials, and try again", verb, l, err)}
		}
		if !wake.Sleep(ctx, pause) {
			return outageError{fmt.Errorf("%s %q: %w (last error: %v)", verb, l, context.Cause(ctx), err)}
		}
	}
}

func whileMoving(ctx context.Context, request request) error {
	silent := fmt.Errorf("the bucket has not answered for %v", silenceLimit)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(silenceLimit, func() { cancel(silent) })
	defer timer.Stop()
	err := request(ctx, func() { timer.Reset(silenceLimit) })
	if err != nil && errors.Is(context.Cause(ctx), silent) {
		return silent
	}
	return err
}

// outageError is a request that was given up. It says nothing of the object.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// diskError is a failure on this side of a transfer.
type diskError struct{ error }

func (e diskError) Unwrap() error { return e.error }

// keys lists the objects under a prefix.
func (l Location) keys(ctx context.Context, prefix string) (keys []string, err error) {
	err = l.retry(ctx, "list", requestPatience, func(ctx context.Context, moved func()) error {
		keys = nil
		for object, err := range l.bucket.List(ctx, prefix) {
			if err != nil {
				return err
			}
			keys = append(keys, object.Key)
			moved()
		}
		return nil
	})
	return keys, err
}

func (l Location) deleteKeys(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		err := l.retry(ctx, "delete from", requestPatience, func(ctx context.Context, _ func()) error { return l.bucket.Delete(ctx, key) })
		if err != nil {
			return err
		}
	}
	return nil
}

// countingReader tells of each read, and fails if that does.
type countingReader struct {
	from  io.Reader
	count func(bytes int) error
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if stop := r.count(n); stop != nil {
		return n, stop
	}
	return n, err
}
