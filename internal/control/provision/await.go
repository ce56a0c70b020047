package provision

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

const (
	// patternInterval paces the looks for a pattern's first topic, each of which lists all of the cluster's.
	patternInterval = time.Second
	patternWarnings = 30 * time.Second
)

// patternWait is a start's wait for topics that match its patterns.
type patternWait struct {
	// report may be nil.
	report   func(error)
	logger   *zap.Logger
	warnedAt time.Time
	// patterns holds all that it has waited for.
	patterns []string
}

// pause makes the reason known, and returns when it is time to look again.
func (w *patternWait) pause(ctx context.Context, reason error) error {
	patterns := unmatched(reason)
	w.patterns = slices.Compact(slices.Sorted(slices.Values(append(w.patterns, patterns...))))
	if w.report != nil {
		w.report(reason)
	}
	if time.Since(w.warnedAt) >= patternWarnings {
		w.warnedAt = time.Now()
		w.logger.Warn("waiting for a topic, as none matches a pattern", zap.Strings("patterns", patterns))
	}
	if !wake.Sleep(ctx, patternInterval) {
		return errors.Join(ctx.Err(), reason)
	}
	return nil
}

func (w *patternWait) end() {
	if w.report != nil {
		w.report(nil)
	}
}

// unmatched returns the patterns that match no topic, if nothing else is wrong.
func unmatched(err error) (patterns []string) {
	joined, ok := err.(interface{ Unwrap() []error }) // Each of the joined errors must be looked at.
	if !ok {
		if none, ok := errors.AsType[*topology.NoMatchError](err); ok {
			return []string{none.Pattern}
		}
		return nil
	}
	for _, part := range joined.Unwrap() {
		some := unmatched(part)
		if len(some) == 0 {
			return nil
		}
		patterns = append(patterns, some...)
	}
	return patterns
}

// topicLooks take about a second together.
const topicLooks = 9

// awaitUserTopics looks more than once, because a broker may not yet have heard of a
// topic whose creation the controller has confirmed.
func awaitUserTopics(ctx context.Context, c *cluster.Cluster, app Application) error {
	var backoff cluster.Backoff
	for look := 1; ; look++ {
		catalog, err := Survey(ctx, c, app)
		if err == nil {
			err = catalog.CheckOutputs()
		}
		if err == nil || len(unmatched(err)) > 0 || look == topicLooks || backoff.Wait(ctx, c.Logger, "look up topics", err) != nil {
			return err
		}
	}
}
