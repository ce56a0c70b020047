package fleet

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"sync/atomic"

	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

// Member is an instance through all its lives. Only the fault that has taken it
// from the fleet may use it.
type Member struct {
	instance.Settings
	log  *os.File
	life *life
}

type life struct {
	Process
	link *proxy.Link
	// logFrom is where this life's part of the log begins.
	logFrom int64
	// doomed is set before the harness ends the process.
	doomed atomic.Bool
	ended  chan struct{}
	// err is nil after a clean stop, and after an exit that the fleet expects.
	err error
}

func (l *life) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

// stop ends a member's life, which must be clean.
func (m *Member) stop(ctx context.Context) error {
	m.life.doomed.Store(true)
	m.life.Stop()
	ctx, cancel := WithWaitLimit(ctx)
	defer cancel()
	select {
	case <-m.life.ended:
	case <-ctx.Done():
		return fmt.Errorf("waiting for %s to stop: %w", m.Name, context.Cause(ctx))
	}
	if m.life.err != nil {
		return fmt.Errorf("%s did not stop cleanly: %w", m.Name, m.life.err)
	}
	return nil
}

// Freeze halts the member until thaw is called.
func (m *Member) Freeze() (thaw func()) { return m.life.Freeze() }

// Link returns the present life's way to the brokers.
func (m *Member) Link() *proxy.Link { return m.life.link }

// Kill ends the member's life without warning.
func (m *Member) Kill() (err error) {
	m.life.doomed.Store(true)
	m.StateDir, err = m.life.Kill()
	return err
}

// Said counts the times that this life has logged some words.
func (m *Member) Said(words string) int {
	log, err := os.Open(m.log.Name())
	if err != nil {
		return 0
	}
	defer log.Close()
	text, _ := io.ReadAll(io.NewSectionReader(log, m.life.logFrom, math.MaxInt32))
	return bytes.Count(text, []byte(words))
}

// rebuilds counts the times that this life has Said that it throws state away.
func (m *Member) rebuilds() int { return m.Said("rebuilding from the changelog") }
