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
// member's claims in every round, so nobody else has had a task that it holds.
// Work begun in one era must never be committed in another.
type MembershipEpoch int64

// Metadata is what a commit shows the broker to prove that it comes from the owner.
type Metadata struct {
	Group, Member, Instance string
	Generation              int32
}

// ErrEvicted says that an era has ended.
var ErrEvicted = errors.New("the group has moved on without this instance")

// Metadata returns the era's latest lease, waiting for one later than the given
// generation. It is good for the tasks that the member has claimed ever since
// they were assigned in that era.
func (m *Member) Metadata(ctx context.Context, era MembershipEpoch, after int32) (Metadata, error) {
	for {
		m.mu.Lock()
		lease, current, changed := m.lease, m.era, m.changed
		m.mu.Unlock()
		if current != era {
			return Metadata{}, ErrEvicted
		}
		if lease.Member != "" && lease.Generation > after {
			return lease, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Metadata{}, context.Cause(ctx)
		}
	}
}

// Generation returns that of the latest lease.
func (m *Member) Generation() int32 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lease.Generation
}

// Committed returns the group's stable offsets, from the coordinator that grants the leases.
func (m *Member) Committed(ctx context.Context, partitions []record.TopicPartition) (map[record.TopicPartition]cluster.Committed, error) {
	return m.config.Cluster.CommittedVia(ctx, m.client, m.config.Group, partitions, true)
}

// ConfirmedAt returns the last time at which the broker is known to have counted
// this member in. It is zero once the era has ended.
func (m *Member) ConfirmedAt(era MembershipEpoch) time.Time {
	confirmedAt, _, _ := m.standing(era)
	return confirmedAt
}

func (m *Member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// endEra makes every task that the member holds start again from Kafka.
func (m *Member) endEra() {
	m.update(func() {
		m.era += 1
		m.lease = Metadata{}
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
func (m *Member) WhileMember(ctx context.Context, era MembershipEpoch) (held context.Context, release func(), err error) {
	session := m.config.SessionTimeout
	for {
		confirmedAt, changed, err := m.standing(era)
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
	go func() { cancel(m.awaitLapse(held, era, session*3/4)) }()
	return held, func() { cancel(nil) }, nil
}

// awaitLapse returns why the member can no longer be sure of its tasks, or nil when ctx ends.
func (m *Member) awaitLapse(ctx context.Context, era MembershipEpoch, after time.Duration) error {
	for {
		confirmedAt, changed, err := m.standing(era)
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

func (m *Member) standing(era MembershipEpoch) (confirmedAt time.Time, changed <-chan struct{}, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if era != m.era {
		return time.Time{}, nil, ErrEvicted
	}
	return m.confirmedAt, m.changed, nil
}
