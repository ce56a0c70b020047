package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// CatchUp waits until every task has committed all the input that it has now.
func (a *Auditor) CatchUp(ctx context.Context) error {
	var topics []string
	err := until(ctx, func() error {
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
	return until(ctx, func() error {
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

func (a *Auditor) awaitMembers(ctx context.Context, check func([]kadm.DescribedGroupMember) error) error {
	return until(ctx, func() error {
		groups, err := a.admin.DescribeGroups(ctx, App)
		err = errors.Join(err, groups.Error())
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return err
		}
		return check(groups[App].Members)
	})
}

// AwaitMember waits until a client id is in the group, or is not.
func (a *Auditor) AwaitMember(ctx context.Context, clientID string, present bool) error {
	return a.awaitMembers(ctx, func(members []kadm.DescribedGroupMember) error {
		if slices.ContainsFunc(members, func(m kadm.DescribedGroupMember) bool { return m.ClientID == clientID }) != present {
			return fmt.Errorf("that %s is in the group is still %t", clientID, !present)
		}
		return nil
	})
}

// DeleteOffsets waits until the group is empty, and deletes it. It returns the offsets that it had.
func (a *Auditor) DeleteOffsets(ctx context.Context) (kadm.Offsets, error) {
	err := a.awaitMembers(ctx, func(members []kadm.DescribedGroupMember) error {
		if len(members) > 0 {
			return fmt.Errorf("%s is still in the group", members[0].ClientID)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var committed kadm.OffsetResponses
	err = until(ctx, func() (err error) {
		committed, err = a.admin.FetchOffsets(kadm.RequireStable(ctx), App)
		return errors.Join(err, committed.Error())
	})
	if err != nil {
		return nil, err
	}
	return committed.Offsets(), until(ctx, func() error {
		_, err := a.admin.DeleteGroup(ctx, App)
		if errors.Is(err, kerr.GroupIDNotFound) { // An earlier try has passed.
			return nil
		}
		return err
	})
}

// RestoreOffsets commits offsets, as soon as the group is empty.
func (a *Auditor) RestoreOffsets(ctx context.Context, offsets kadm.Offsets) error {
	return until(ctx, func() error { return a.admin.CommitAllOffsets(ctx, App, offsets) })
}

// Fence aborts the transaction of a producer and ends its epoch. It reports whether the coordinator has taken the request.
func (a *Auditor) Fence(ctx context.Context, transactionalID string, timeout time.Duration) bool {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID = &transactionalID
	request.TransactionTimeoutMillis = int32(timeout.Milliseconds())
	response, err := request.RequestWith(ctx, a.client)
	// The second is the answer while the abort is under way.
	return err == nil && (response.ErrorCode == 0 || response.ErrorCode == kerr.ConcurrentTransactions.Code)
}
