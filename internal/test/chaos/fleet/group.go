package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/chaos/retry"
)

// group is a fleet's consumer group, as the brokers see it.
type group struct {
	id     string
	client *kgo.Client
	admin  *kadm.Client
}

func (g group) awaitMembers(ctx context.Context, check func([]kadm.DescribedGroupMember) error) error {
	return retry.Until(ctx, func() error {
		groups, err := g.admin.DescribeGroups(ctx, g.id)
		err = errors.Join(err, groups.Error())
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return err
		}
		return check(groups[g.id].Members)
	})
}

// awaitMember waits until a client id is in the group, or is not.
func (g group) awaitMember(ctx context.Context, clientID string, present bool) error {
	return g.awaitMembers(ctx, func(members []kadm.DescribedGroupMember) error {
		if slices.ContainsFunc(members, func(m kadm.DescribedGroupMember) bool { return m.ClientID == clientID }) != present {
			return fmt.Errorf("that %s is in the group is still %t", clientID, !present)
		}
		return nil
	})
}

// deleteOffsets waits until the group is empty, and deletes it. It returns the offsets that it had.
func (g group) deleteOffsets(ctx context.Context) (kadm.Offsets, error) {
	err := g.awaitMembers(ctx, func(members []kadm.DescribedGroupMember) error {
		if len(members) > 0 {
			return fmt.Errorf("%s is still in the group", members[0].ClientID)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var committed kadm.OffsetResponses
	err = retry.Until(ctx, func() (err error) {
		committed, err = g.admin.FetchOffsets(kadm.RequireStable(ctx), g.id)
		return errors.Join(err, committed.Error())
	})
	if err != nil {
		return nil, err
	}
	return committed.Offsets(), retry.Until(ctx, func() error {
		_, err := g.admin.DeleteGroup(ctx, g.id)
		if errors.Is(err, kerr.GroupIDNotFound) { // An earlier try has passed.
			return nil
		}
		return err
	})
}

// restoreOffsets commits offsets, as soon as the group is empty.
func (g group) restoreOffsets(ctx context.Context, offsets kadm.Offsets) error {
	return retry.Until(ctx, func() error { return g.admin.CommitAllOffsets(ctx, g.id, offsets) })
}

// fence aborts the transaction of a producer and ends its epoch. It reports whether the coordinator has taken the request.
func (g group) fence(ctx context.Context, transactionalID string, timeout time.Duration) bool {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID = &transactionalID
	request.TransactionTimeoutMillis = int32(timeout.Milliseconds())
	response, err := request.RequestWith(ctx, g.client)
	// The second is the answer while the abort is under way.
	return err == nil && (response.ErrorCode == 0 || response.ErrorCode == kerr.ConcurrentTransactions.Code)
}
