// Package group makes a process one member of a Kafka group, in which tasks are
// assigned cooperatively.
//
// It speaks the classic group protocol itself. A consumer's group loop would tie
// ownership to fetching, and hide the generation that each commit must carry.
//
// The runtime runs a member. The admin tools only describe the group.
package group

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/assign"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

const (
	protocolType = "consumer"
	protocolName = "millrace"

	heartbeatInterval = 500 * time.Millisecond
	// Members hear of a rebalance only by heartbeat, so they listen closely while a
	// task is between owners.
	eagerInterval = 25 * time.Millisecond
	eagerFor      = 3 * time.Second
)

// Config sets up a [Member]. Its functions run on the member's goroutine, and
// must not block.
type Config struct {
	Cluster         *cluster.Cluster
	Group, Instance string
	SessionTimeout  time.Duration
	Profile         Profile
	Settings        assign.Config
	Assign          func(assign.Input) (assign.Assignment, error)

	// OwnedTasks is called before each join.
	OwnedTasks func() OwnedTasks
	// Assigned replaces the member's work. It must keep reporting a revoked task
	// as owned until its last commit has ended, and then call Rejoin.
	Assigned func(MembershipEpoch, Assignment)
	// Evicted says that no task may commit any more.
	Evicted func()
	// Led gives the leader the live processes of a rebalance.
	Led func(processes []string)
}

// Member is one process's place in the group. One goroutine calls Run; any may call
// the other methods. Its metadata is always of the current membership epoch.
type Member struct {
	config  Config
	client  *kgo.Client
	logger  *zap.Logger
	rejoin  wake.Signal
	refusal wake.Signal

	// Only Run uses these, and Leave after it.
	id string
	// joined is the last generation in which the leader saw this member's owned tasks.
	joined int32
	// stored is the last id with which a rebalance was completed. Only then has the
	// coordinator surely written it down.
	stored string

	mu                sync.Mutex
	epoch             MembershipEpoch
	metadata, refused Metadata
	confirmedAt       time.Time
	changed           chan struct{}
}

// NewMember returns a member, which joins when it is run.
func NewMember(config Config) (*Member, error) {
	// Its own connections, so that no heartbeat queues behind a slow request.
	client, err := config.Cluster.NewClient()
	if err != nil {
		return nil, err
	}
	return &Member{
		config: config, client: client, logger: config.Cluster.Logger, epoch: 1,
		rejoin: wake.New(), refusal: wake.New(), changed: make(chan struct{}),
	}, nil
}

// Rejoin starts a new rebalance soon.
func (m *Member) Rejoin() { m.rejoin.Raise() }

// RejoinIfCurrent starts a new rebalance if the metadata that a broker has refused is still the latest.
// A heartbeat would not do: it may pass, at another broker that takes itself for the
// coordinator, and the commit would then wait for ever.
func (m *Member) RejoinIfCurrent(refused Metadata) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if refused == m.metadata { // A late word about older metadata must not replace one about this.
		m.refused = refused
		m.refusal.Raise()
	}
}

func (m *Member) isRefused() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.refused == m.metadata
}

// fatalError is a failure of a rebalance that no retry would fix.
type fatalError struct{ error }

// Run keeps the membership until ctx ends, or until it fails for good.
func (m *Member) Run(ctx context.Context) error {
	defer m.endEpoch()
	var backoff cluster.Backoff
	what := fmt.Sprintf("join group %q", m.config.Group)
	for ctx.Err() == nil {
		followUp, err := m.rebalance(ctx)
		if err == nil {
			err = m.heartbeat(ctx, followUp)
			backoff = cluster.Backoff{}
		}
		if fatal, ok := errors.AsType[fatalError](err); ok {
			return fmt.Errorf("%s: %w", what, fatal.error)
		}
		if errors.Is(err, kerr.FencedInstanceID) && m.id != m.stored {
			// No twin is needed for this: a coordinator that takes over in the middle of
			// a rebalance knows the instance only by the id of its last life.
			err = kerr.UnknownMemberID
		}
		if permanent := cluster.Permanent(what, err); permanent != nil {
			return permanent
		}
		switch {
		case err == nil || errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.MemberIDRequired):
		case errors.Is(err, kerr.UnknownMemberID):
			m.logger.Warn("the group has evicted this instance; its tasks start again from their committed offsets")
			m.id = ""
			m.joined = 0
			m.endEpoch()
		default:
			_ = backoff.Wait(ctx, m.logger, what, err)
		}
	}
	return nil
}

// rebalance joins and syncs once.
func (m *Member) rebalance(ctx context.Context) (followUp bool, err error) {
	m.rejoin.Take() // What it asked to report is in the owned tasks below.
	m.mu.Lock()
	s := subscription{Version: wireVersion, Join: rand.Text(), Generation: m.metadata.Generation, Profile: m.config.Profile}
	m.mu.Unlock()
	s.Owned = m.config.OwnedTasks()
	joined, err := m.join(ctx, &s)
	if err != nil {
		return false, err
	}
	request := kmsg.NewPtrSyncGroupRequest()
	request.Group = m.config.Group
	request.MemberID = m.id
	request.InstanceID = &m.config.Instance
	request.Generation = joined.Generation
	request.ProtocolType = new(protocolType)
	request.Protocol = new(protocolName)
	if joined.LeaderID == m.id && !joined.SkipAssignment {
		request.GroupAssignment, err = m.lead(ctx, joined.Members)
		if err != nil {
			return false, fatalError{err}
		}
	}
	askedAt := time.Now()
	response, err := request.RequestWith(ctx, m.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return false, err
	}
	m.stored = m.id
	r, err := decodeReply(response.MemberAssignment)
	if err != nil {
		return false, fatalError{fmt.Errorf("cannot read the leader's assignment: %w", err)}
	}
	if r.Join != s.Join {
		// A restarted instance is handed what was planned for its last life.
		return false, kerr.RebalanceInProgress
	}
	var epoch MembershipEpoch
	m.update(func() {
		epoch = m.epoch
		m.confirmedAt = askedAt
		m.metadata = Metadata{Group: m.config.Group, Member: m.id, Instance: m.config.Instance, Generation: joined.Generation}
	})
	m.config.Assigned(epoch, r.Assignment)
	return r.Assignment.FollowUp, nil
}

func (m *Member) join(ctx context.Context, s *subscription) (*kmsg.JoinGroupResponse, error) {
	metadata, err := s.encode()
	if err != nil {
		return nil, fatalError{err}
	}
	request := kmsg.NewPtrJoinGroupRequest()
	request.Group = m.config.Group
	request.MemberID = m.id
	request.InstanceID = &m.config.Instance
	request.ProtocolType = protocolType
	// Joining never waits for a task, so a member that is slower than its session is gone.
	request.SessionTimeoutMillis = int32(m.config.SessionTimeout.Milliseconds())
	request.RebalanceTimeoutMillis = request.SessionTimeoutMillis
	request.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: protocolName, Metadata: metadata}}
	response, err := request.RequestWith(ctx, m.client)
	if err != nil {
		return nil, err
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	if err != nil {
		if errors.Is(err, kerr.MemberIDRequired) {
			m.id = response.MemberID
		}
		return nil, err
	}
	if m.joined != 0 && (response.MemberID != m.id || response.Generation > m.joined+1 || response.Generation < m.joined) {
		m.logger.Warn("this instance missed a rebalance; its tasks start again from their committed offsets")
		m.endEpoch()
		m.Rejoin() // This rebalance has seen tasks reported as owned that no longer are.
	}
	m.id = response.MemberID
	m.joined = response.Generation
	return response, nil
}

// heartbeat returns when another rebalance is needed. An outage is no reason for one:
// no commit passes while it lasts, and the broker decides afterwards.
func (m *Member) heartbeat(ctx context.Context, followUp bool) error {
	var backoff cluster.Backoff
	for since := time.Now(); ; {
		interval := min(heartbeatInterval, m.config.SessionTimeout/4)
		if followUp && time.Since(since) < eagerFor {
			interval = eagerInterval
		}
		select {
		case <-ctx.Done():
			return nil
		case <-m.rejoin:
			return nil
		case <-m.refusal:
			if m.isRefused() {
				return nil
			}
		case <-time.After(interval):
		}
		request := kmsg.NewPtrHeartbeatRequest()
		request.Group = m.config.Group
		request.MemberID = m.id
		request.InstanceID = &m.config.Instance
		request.Generation = m.joined
		askedAt := time.Now()
		response, err := request.RequestWith(ctx, m.client)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		switch {
		case err == nil:
			backoff = cluster.Backoff{}
			m.update(func() { m.confirmedAt = askedAt })
		case errors.Is(err, kerr.IllegalGeneration):
			return nil
		case errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.UnknownMemberID) || cluster.PermanentErrorHint(err) != "":
			return err
		default:
			_ = backoff.Wait(ctx, m.logger, "reach the group's coordinator", err)
		}
	}
}

// Leave gives up the membership at once, and not at the session timeout. Call it
// after Run has returned.
func (m *Member) Leave(ctx context.Context) error {
	request := kmsg.NewPtrLeaveGroupRequest()
	// The id is empty if the first join was never answered. The instance names the member even so.
	request.Group = m.config.Group
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: &m.config.Instance}}
	response, err := request.RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// Close releases the member's connections.
func (m *Member) Close() { m.client.Close() }
