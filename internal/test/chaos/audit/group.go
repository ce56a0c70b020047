package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/test/chaos/retry"
	"github.com/millrace/millrace/internal/test/replay/batch"
)

// CatchUp waits until every task has committed all the input that it has now.
func (a *Auditor) CatchUp(ctx context.Context) error {
	var topics []string
	err := retry.Until(ctx, func() error {
		committed, err := a.admin.FetchOffsets(ctx, App)
		topics = slices.DeleteFunc(slices.Collect(maps.Keys(committed)), a.subject.isAdded)
		for _, input := range a.subject.inputTopics(batch.Stream, batch.Table) {
			if err == nil && !slices.Contains(topics, input) {
				err = fmt.Errorf("the group has no offsets in %s", input)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	ends, err := a.ends(ctx, topics...)
	if err != nil {
		return err
	}
	return retry.Until(ctx, func() error {
		committed, err := a.admin.FetchOffsets(ctx, App)
		ends.Each(func(end kadm.ListedOffset) {
			if at, _ := committed.Lookup(end.Topic, end.Partition); at.At < end.Offset {
				err = errors.Join(err,
					fmt.Errorf("%s partition %d is committed up to %d of %d", end.Topic, end.Partition, at.At, end.Offset))
			}
		})
		return err
	})
}
