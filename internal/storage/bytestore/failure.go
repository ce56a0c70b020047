package bytestore

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
)

// Error is a failure of a task's directory. It is never a record's fault.
type Error struct {
	Dir string
	// Corrupt is true when the files are damaged, so that a rebuild would help.
	Corrupt bool
	Err     error
}

func (e *Error) Error() string {
	remedy := "check that the disk has room and is writable, then start again"
	if e.Corrupt {
		remedy = "the files are damaged, and must be rebuilt from the changelog"
	} else if errors.Is(e.Err, ErrNewerFormat) {
		remedy = "upgrade this instance, or delete the directory to rebuild it from the changelog"
	}
	return fmt.Sprintf("state directory %q: %v: %s", e.Dir, e.Err, remedy)
}

func (e *Error) Unwrap() error { return e.Err }

const (
	// Pebble retries a failed flush at once and for ever; this spares the CPU.
	backgroundRetryPause = 50 * time.Millisecond
	failedCloseWait      = 2 * time.Second
)

// failureLatch turns the ways in which Pebble fails outside a return value (blocking on
// a full disk, exiting the process) into one sticky error.
type failureLatch struct {
	dir    string
	logger *zap.SugaredLogger
	once   sync.Once
	failed chan struct{}
	cause  error
	calls  sync.WaitGroup
	// closing ends the pauses between Pebble's retries, for which it keeps its lock.
	closing chan struct{}
}

func newFailureLatch(dir string, options *pebble.Options, logger *zap.Logger) *failureLatch {
	l := &failureLatch{
		dir:     dir,
		logger:  logger.With(zap.String("dir", dir)).Sugar(),
		failed:  make(chan struct{}),
		closing: make(chan struct{}),
	}
	options.Logger = l
	listener := pebble.EventListener{
		BackgroundError: func(err error) {
			_ = l.fail(err)
			select {
			case <-time.After(backgroundRetryPause):
			case <-l.closing:
			}
		},
		DataCorruption: func(info pebble.DataCorruptionInfo) { _ = l.fail(info.Details) },
	}
	options.AddEventListener(listener)
	return l
}

// fail records err, unless it is nil, and returns the first failure.
func (l *failureLatch) fail(err error) error {
	if err == nil {
		return nil
	}
	l.once.Do(func() {
		l.cause = &Error{Dir: l.dir, Corrupt: isDamage(err), Err: err}
		close(l.failed)
	})
	return l.cause
}

// isDamage counts a file that is lost or cut short too, which Pebble reports as
// an ordinary error.
func isDamage(err error) bool {
	return pebble.IsCorruptionError(err) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, pebble.ErrDBNotPristine) ||
		strings.Contains(err.Error(), "object size mismatch")
}

func (l *failureLatch) err() error {
	select {
	case <-l.failed:
		return l.cause
	default:
		return nil
	}
}

// do runs a call that may block on a failing disk, and stops waiting for it
// when the disk fails.
func (l *failureLatch) do(call func() error) error {
	if err := l.err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	l.calls.Go(func() { done <- call() })
	select {
	case err := <-done:
		return l.fail(err)
	case <-l.failed:
		return l.cause
	}
}

// finish runs the last call once all others have returned. After a failure it
// waits only briefly, and the call goes on in the background.
func (l *failureLatch) finish(call func() error) error {
	done := make(chan error, 1)
	go func() {
		l.calls.Wait()
		close(l.closing)
		done <- call()
	}()
	select {
	case err := <-done:
		return l.fail(err)
	case <-l.failed:
	}
	select {
	case err := <-done:
		l.logger.Debugf("closed after a failure: %v", err)
	case <-time.After(failedCloseWait):
	}
	return nil
}

// Infof implements pebble.Logger.
func (l *failureLatch) Infof(format string, args ...any) { l.logger.Debugf(format, args...) }

// Errorf implements pebble.Logger.
func (l *failureLatch) Errorf(format string, args ...any) { l.logger.Warnf(format, args...) }

// Fatalf implements pebble.Logger. Pebble assumes that it never returns, and a
// library must not exit, so the goroutine is parked for good.
func (l *failureLatch) Fatalf(format string, args ...any) {
	_ = l.fail(fmt.Errorf(format, args...))
	select {}
}
