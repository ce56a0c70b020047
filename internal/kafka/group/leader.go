package group

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/kafka/assign"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// peer is a member as the leader sees it.
type peer struct {
	id string
	subscription
}

// sizeTimeout keeps one offline changelog from holding up the whole group.
const sizeTimeout = 3 * time.Second

// unknownSize is large enough that no member without state counts as caught up.
const unknownSize = 1 << 40

// lead plans a rebalance.
func (m *Member) lead(ctx context.Context, members []kmsg.JoinGroupResponseMember) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	peers := make([]peer, len(members))
	processes := make([]string, len(members))
	for i, member := range members {
		s, err := decodeSubscription(member.ProtocolMetadata)
		if err != nil {
			return nil, fmt.Errorf("cannot read what member %q joined with: %w", member.MemberID, err)
		}
		peers[i] = peer{id: member.MemberID, subscription: s}
		processes[i] = s.Profile.Process
	}
	m.config.Led(processes)
	subtopologies := chooseVariants(peers)
	assignments, err := plan(peers, subtopologies, m.changelogSizes(ctx, subtopologies, len(peers)), m.config.Settings, m.config.Assign)
	if err != nil {
		return nil, err
	}
	replies := make([]kmsg.SyncGroupRequestGroupAssignment, len(peers))
	for i, p := range peers {
		replies[i].MemberID = p.id
		r := reply{Version: wireVersion, Join: p.Join, Assignment: assignments[p.id]}
		replies[i].MemberAssignment, err = r.encode(subtopologies)
		if err != nil {
			return nil, err
		}
	}
	return replies, nil
}

func (sub Subtopology) equal(other Subtopology) bool {
	return sub.Name == other.Name && maps.Equal(sub.Inputs, other.Inputs) && slices.Equal(sub.Changelogs, other.Changelogs)
}

// overlaps reports whether tasks of the two would share an offset or a changelog.
func (sub Subtopology) overlaps(other Subtopology) bool {
	for topic := range sub.Inputs {
		if other.Inputs[topic] > 0 {
			return true
		}
	}
	return sub.Name == other.Name ||
		slices.ContainsFunc(sub.Changelogs, func(topic string) bool { return slices.Contains(other.Changelogs, topic) })
}

// chooseVariants picks the sub-topologies to run in a rolling deploy. Where two overlap,
// the one that was first deployed last wins.
func chooseVariants(peers []peer) (chosen []Subtopology) {
	oldestFirst := slices.SortedFunc(slices.Values(peers), func(a, b peer) int {
		return cmp.Or(cmp.Compare(a.Profile.Revision, b.Profile.Revision), cmp.Compare(a.id, b.id))
	})
	var variants []Subtopology
	for _, p := range oldestFirst {
		for _, sub := range p.Profile.Subtopologies {
			if !slices.ContainsFunc(variants, sub.equal) {
				variants = append(variants, sub)
			}
		}
	}
	for _, sub := range slices.Backward(variants) {
		if !slices.ContainsFunc(chosen, sub.overlaps) {
			chosen = append(chosen, sub)
		}
	}
	return chosen
}

// changelogSizes returns the sum of each task's changelog end offsets, or nil if
// the brokers do not answer.
func (m *Member) changelogSizes(ctx context.Context, subtopologies []Subtopology, members int) map[taskid.ID]int64 {
	sizes := map[taskid.ID]int64{}
	if members == 1 {
		return sizes // There is no choice to make.
	}
	var partitions []record.TopicPartition
	var owners []taskid.ID
	for _, sub := range subtopologies {
		for _, topic := range sub.Changelogs {
			for _, tp := range cluster.Partitions(cluster.Topic{Name: topic, Partitions: sub.Tasks}) {
				partitions = append(partitions, tp)
				owners = append(owners, taskid.ID{Subtopology: sub.Name, Partition: tp.Partition})
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, min(sizeTimeout, m.config.SessionTimeout/2))
	defer cancel()
	ends, err := m.config.Cluster.Offsets(ctx, cluster.End, partitions)
	if err != nil {
		return nil
	}
	for i, tp := range partitions {
		sizes[owners[i]] += ends[tp]
	}
	return sizes
}

func plan(
	peers []peer, subtopologies []Subtopology, sizes map[taskid.ID]int64, settings assign.Config,
	assignor func(assign.Input) (assign.Assignment, error),
) (map[string]Assignment, error) {
	in := assign.Input{Config: settings}
	size := func(id taskid.ID) int64 {
		if sizes == nil {
			return unknownSize
		}
		return sizes[id]
	}
	for _, sub := range subtopologies {
		for p := range sub.Tasks {
			id := taskid.ID{Subtopology: sub.Name, Partition: p}
			in.Tasks = append(in.Tasks, assign.Task{ID: id, Stateful: len(sub.Changelogs) > 0, ChangelogSize: size(id)})
		}
	}
	blocked := map[taskid.ID]bool{}
	for _, p := range peers {
		in.Members = append(in.Members, p.member(subtopologies, size, blocked))
	}
	planned, err := assignor(in)
	if err == nil {
		err = assign.Validate(in, planned)
	}
	if err != nil {
		return nil, fmt.Errorf("the assignor failed: %w: correct it, or use the built-in one", err)
	}
	safe, followUp := assign.Withhold(in, planned)
	assignments := map[string]Assignment{}
	for _, p := range peers {
		tasks := safe.Members[p.id]
		assignments[p.id] = Assignment{
			Active:  slices.DeleteFunc(tasks.Active, func(id taskid.ID) bool { return blocked[id] }),
			Standby: tasks.Standby, Warmup: tasks.Warmup, FollowUp: followUp || len(blocked) > 0,
		}
	}
	return assignments, nil
}

// member describes a peer to the assignor. It adds to blocked the tasks that must
// wait until the peer gives up a task of a variant that was not chosen.
func (p peer) member(chosen []Subtopology, size func(taskid.ID) int64, blocked map[taskid.ID]bool) assign.Member {
	m := assign.Member{
		ID: p.id, Workers: p.Profile.Workers, Tags: p.Profile.Tags, Generation: p.Generation,
		Standby: p.Owned.Standby, Lag: map[taskid.ID]int64{},
	}
	for id, position := range p.Owned.Position {
		if position <= size(id) { // Otherwise the changelog is not the one that it followed.
			m.Lag[id] = size(id) - position
		}
	}
	maps.Copy(m.Lag, p.Owned.Lag)
	for _, sub := range p.Profile.Subtopologies {
		runs := slices.ContainsFunc(chosen, sub.equal)
		if runs {
			m.Subtopologies = append(m.Subtopologies, sub.Name)
		}
		for _, id := range p.Owned.Active {
			switch {
			case id.Subtopology != sub.Name:
			case runs:
				m.Active = append(m.Active, id)
			default:
				for _, winner := range chosen {
					if winner.overlaps(sub) {
						blocked[taskid.ID{Subtopology: winner.Name, Partition: id.Partition}] = true
					}
				}
			}
		}
	}
	return m
}
