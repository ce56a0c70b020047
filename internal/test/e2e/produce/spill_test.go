package produce

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
)

func TestARecordThatFailsAfterItsResultsHaveSpilledLeavesNone(t *testing.T) {
	const results = 1000 // Of 10 kB each, where a worker has room for 3 MB.
	s := apptest.NewSite(t, 1)
	wide := strings.Repeat(".", 10_000)
	resultKeys := func(key string) (all []string) {
		for i := range results {
			all = append(all, fmt.Sprint(key, i))
		}
		return all
	}
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).FlatMap(func(key, _ string) (pairs []streams.Pair[string, string]) {
			for _, result := range resultKeys(key) {
				pairs = append(pairs, streams.Pair[string, string]{Key: result, Value: wide})
			}
			return pairs
		}).TryMapValues(func(_ context.Context, key, value string) (string, error) {
			if key == fmt.Sprint("bad", results-1) {
				return "", errors.New("the last result fails")
			}
			return value, nil
		}).To(text(s.Out))
	}, streams.OnProcessError(streams.Skip()))
	s.Send("first", "bad", "last")
	s.Drained(s.Start(topology), s.In)

	apptest.Equal(t, outputKeys(s), append(resultKeys("first"), resultKeys("last")...))
}
