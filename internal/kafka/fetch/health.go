package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
)

const (
	// UnreadableAfter outlasts a leader election, and the longest wait for one read.
	UnreadableAfter = 10 * time.Second
	warnEvery       = 30 * time.Second
)

var errSilent = errors.New("the broker has not answered")

// Unreadable returns an error if some cursor has wanted records for so long, and has neither
// got any nor heard that there are none. It names the one that has waited longest.
func (f *Fetcher) Unreadable(after time.Duration) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	var worst *Cursor
	count := 0
	for c := range f.cursors {
		if c.err != nil || !f.hasRoom(c) || now.Sub(c.progressAt) < after {
			continue
		}
		count++
		if worst == nil || c.progressAt.Before(worst.progressAt) {
			worst = c
		}
	}
	if worst == nil {
		return nil
	}
	others := ""
	if count > 1 {
		others = fmt.Sprintf(", nor from %d more partitions", count-1)
	}
	return fmt.Errorf("nothing could be read from %s at offset %d for %v%s: %w",
		worst.TopicPartition, worst.next, now.Sub(worst.progressAt).Round(time.Second), others, cmp.Or(worst.obstacle, errSilent))
}

// HeldBack returns the last stable offset of each partition that has been fetched up to an open transaction.
func (f *Fetcher) HeldBack() map[record.TopicPartition]int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := map[record.TopicPartition]int64{}
	for c := range f.cursors {
		if end := c.observed.End; end >= 0 && end < c.observed.HighWatermark && c.next >= end {
			held[c.TopicPartition] = end
		}
	}
	return held
}

// warnOfUnreadable logs what [Fetcher.Unreadable] finds, until the fetcher closes.
func (f *Fetcher) warnOfUnreadable() {
	for pause := UnreadableAfter; ; {
		if !wake.Sleep(f.ctx, pause) {
			return
		}
		pause = time.Second
		if err := f.Unreadable(UnreadableAfter); err != nil {
			f.cluster.Logger.Warn("a partition cannot be read", zap.Error(err))
			pause = warnEvery
		}
	}
}
