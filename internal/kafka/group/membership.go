package group

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// MembershipEpoch is a stretch of unbroken membership. Within one, the leader has seen this
// member's owned tasks in every rebalance, so nobody else has had a task that it owns.
// Work begun in one epoch must never be committed in another.
type MembershipEpoch int64

// Metadata is what a commit shows the broker to prove that it comes from the owner.
type Metadata struct {
	Group, Member, Instance string
	Generation              int32
}

// ErrEvicted says that a membership epoch has ended.
var ErrEvicted = errors.New("the group has moved on without this instance")

// Metadata returns the epoch's latest group metadata, waiting for a generation later
// than after. It is good for the tasks that the member has owned ever since
// they were assigned in that epoch.
func (m *Member) Metadata(ctx context.Context, epoch MembershipEpoch, after int32) (Metadata, error) {
	for {
		m.mu.Lock()
		metadata := m.metadata
		current := m.epoch
		changed := m.changed
		m.mu.Unlock()
		if current != epoch {
			return Metadata{}, ErrEvicted
		}
		if metadata.Member != "" && metadata.Generation > after {
			return metadata, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Metadata{}, context.Cause(ctx)
		}
	}
}

// Generation returns the last generation in which the member got an assignment.
func (m *Member) Generation() int32 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.metadata.Generation
}

// Committed returns the group's stable offsets, from the coordinator that the member has joined.
func (m *Member) Committed(ctx context.Context, partitions []record.TopicPartition) (map[record.TopicPartition]cluster.Committed, error) {
	return m.config.Cluster.CommittedVia(ctx, m.client, m.config.Group, partitions, true)
}

// ConfirmedAt returns the last time at which the broker is known to have counted
// this member in. It is zero once the epoch has ended.
func (m *Member) ConfirmedAt(epoch MembershipEpoch) time.Time {
	confirmedAt, _, _ := m.lastConfirmed(epoch)
	return confirmedAt
}

func (m *Member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// endEpoch makes every task that the member owns start again from Kafka.
func (m *Member) endEpoch() {
	m.update(func() {
		m.epoch++
		m.metadata = Metadata{}
		m.confirmedAt = time.Time{}
	})
	m.config.Evicted()
}

// ErrSessionExpiring says that the group has not been heard from for most of a session.
var ErrSessionExpiring = errors.New(
	"the group's coordinator has not answered for most of the session timeout, so another instance may soon have the tasks")

// WhileMember is for writes that no broker fences. It waits until the group has lately
// counted the member in. The context that it returns ends a quarter of a session
// before the member's tasks could go to another, unless heartbeats put that off.
func (m *Member) WhileMember(ctx context.Context, epoch MembershipEpoch) (held context.Context, release func(), err error) {
	session := m.config.SessionTimeout
	for {
		confirmedAt, changed, err := m.lastConfirmed(epoch)
		if err != nil {
			return nil, nil, err
		} else if time.Since(confirmedAt) < session/2 {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil, ErrSessionExpiring
		}
	}
	held, cancel := context.WithCancelCause(ctx)
	go func() { cancel(m.awaitExpiry(held, epoch, session*3/4)) }()
	return held, func() { cancel(nil) }, nil
}

// awaitExpiry returns why the member can no longer be sure of its tasks, or nil when ctx ends.
func (m *Member) awaitExpiry(ctx context.Context, epoch MembershipEpoch, after time.Duration) error {
	for {
		confirmedAt, changed, err := m.lastConfirmed(epoch)
		left := after - time.Since(confirmedAt)
		if err != nil || left <= 0 {
			return cmp.Or(err, ErrSessionExpiring)
		}
		select {
		case <-changed:
		case <-time.After(left):
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *Member) lastConfirmed(epoch MembershipEpoch) (confirmedAt time.Time, changed <-chan struct{}, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if epoch != m.epoch {
		return time.Time{}, nil, ErrEvicted
	}
	return m.confirmedAt, m.changed, nil
}
