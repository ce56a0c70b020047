package provision

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

const (
	// patternInterval paces the looks for a pattern's first topic, each of which lists all of the cluster's.
	patternInterval = time.Second
	patternWarnings = 30 * time.Second
)

// awaitPatterns returns once every source has a topic, with the patterns for which it had to wait.
func awaitPatterns(ctx context.Context, c *cluster.Cluster, app Application, startup Startup) (awaited []string, _ error) {
	report := startup.Waiting
	if report == nil {
		report = func(error) {}
	}
	defer report(nil)
	var warnedAt time.Time
	for {
		bounded, cancel := startup.bound(ctx)
		err := awaitUserTopics(bounded, c, app)
		cancel()
		patterns := unmatched(err)
		if len(patterns) == 0 {
			return awaited, err
		}
		awaited = slices.Compact(slices.Sorted(slices.Values(append(awaited, patterns...))))
		report(err)
		if time.Since(warnedAt) >= patternWarnings {
			warnedAt = time.Now()
			c.Logger.Warn("waiting for a topic, as none matches a pattern", zap.Strings("patterns", patterns))
		}
		startup.Timeout = 0 // The brokers have answered, so any outage from now on is waited out.
		select {
		case <-time.After(patternInterval):
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), err)
		}
	}
}

// unmatched returns the patterns that match no topic, if nothing else is wrong.
func unmatched(err error) (patterns []string) {
	joined, ok := err.(interface{ Unwrap() []error }) //nolint:errorlint // Each of the joined errors must be looked at.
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
