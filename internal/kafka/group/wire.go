package group

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/taskid"
)

// wireVersion changes only when an older release would misread the data. Fields
// can be added without it, since readers skip those that they do not know.
const wireVersion = 1

// Profile is what a process tells the leader about itself.
type Profile struct {
	// Process starts the transactional ids of the process's workers.
	Process string            `json:"process"`
	Workers int               `json:"workers"`
	Tags    map[string]string `json:"tags,omitempty"`
	// Address is the URL at which the process answers its peers, if it does.
	Address string `json:"address,omitempty"`
	// Revision orders topologies by when they were first deployed.
	Revision      int64         `json:"revision"`
	Subtopologies []Subtopology `json:"groups"`
	// PollsWatermarks is false for a process that learns watermarks only from records in its internal topics.
	PollsWatermarks bool `json:"pollsWatermarks,omitzero"`
	// ObeysOrders is false for a process that knows nothing of holds, cut-overs and fences.
	ObeysOrders bool `json:"obeysOrders,omitzero"`
	// BoundedRun is nil for a process that runs until it is stopped.
	BoundedRun *BoundedRun `json:"boundedRun,omitzero"`
	// WindowLifetimes tells a cut-over, by store, how long the windows stay open. The meta topic has no grace periods.
	WindowLifetimes map[string]int64 `json:"windowLifetimes,omitempty"`
	// HoldingStores are those of the steps that hold results until event time moves on.
	HoldingStores []string `json:"holdingStores,omitempty"`
	// FeedbackTopics are the users' topics that the topology both writes and reads.
	FeedbackTopics []string `json:"feedbackTopics,omitempty"`
}

// Subtopology is a sub-topology as one process knows it. Members with the same
// name but other topics have different variants of it, and cannot both run it.
type Subtopology struct {
	Name       string           `json:"name"`
	Tasks      int32            `json:"tasks"`
	Inputs     map[string]int32 `json:"inputs"`
	Changelogs []string         `json:"changelogs,omitempty"`
}

// OwnedTasks is what a member has of each task.
type OwnedTasks struct {
	// Active are the tasks that it may still commit. Nobody else gets them
	// until it has joined without them.
	Active  []taskid.ID `json:"active,omitempty"`
	Standby []taskid.ID `json:"standby,omitempty"`
	// Lag is how far each followed task is behind its changelogs.
	Lag map[taskid.ID]int64 `json:"lag,omitempty"`
	// Position is the sum of the changelog offsets in each idle directory.
	Position map[taskid.ID]int64 `json:"position,omitempty"`
}

type subscription struct {
	Version int `json:"version"`
	// Join differs in each join. That makes the broker start a rebalance, and shows
	// whether an assignment answers this join or is left from an earlier one.
	Join       string     `json:"join"`
	Generation int32      `json:"generation"`
	Profile    Profile    `json:"profile"`
	Owned      OwnedTasks `json:"holdings"`
}

// Assignment is a member's work until the next rebalance.
type Assignment struct {
	Active  []taskid.ID `json:"active,omitempty"`
	Standby []taskid.ID `json:"standby,omitempty"`
	Warmup  []taskid.ID `json:"warmup,omitempty"`
	// FollowUp says that a task is changing hands, so another rebalance is near.
	FollowUp bool `json:"followUp,omitempty"`
}

type reply struct {
	Version    int        `json:"version"`
	Join       string     `json:"join"`
	Assignment Assignment `json:"assignment"`
}

// The data rides in the consumer protocol, so that Kafka's tools can show the
// group, and so that the broker keeps the offsets of the subscribed topics.

func (s *subscription) encode() ([]byte, error) {
	metadata := kmsg.NewConsumerMemberMetadata()
	for _, g := range s.Profile.Subtopologies {
		metadata.Topics = slices.AppendSeq(metadata.Topics, maps.Keys(g.Inputs))
	}
	slices.Sort(metadata.Topics)
	var err error
	metadata.UserData, err = json.Marshal(s, json.Deterministic(true))
	return metadata.AppendTo(nil), err
}

func decodeSubscription(data []byte) (s subscription, err error) {
	var metadata kmsg.ConsumerMemberMetadata
	if err := metadata.ReadFrom(data); err != nil {
		return s, err
	}
	err = decodeVersioned(metadata.UserData, &s)
	return s, err
}

func (r *reply) encode(subtopologies []Subtopology) ([]byte, error) {
	partitions := map[string][]int32{}
	for _, id := range r.Assignment.Active {
		index := slices.IndexFunc(subtopologies, func(sub Subtopology) bool { return sub.Name == id.Subtopology })
		for topic, count := range subtopologies[index].Inputs {
			if id.Partition < count {
				partitions[topic] = append(partitions[topic], id.Partition)
			}
		}
	}
	assignment := kmsg.NewConsumerMemberAssignment()
	for _, topic := range slices.Sorted(maps.Keys(partitions)) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions[topic]})
	}
	var err error
	assignment.UserData, err = json.Marshal(r, json.Deterministic(true))
	return assignment.AppendTo(nil), err
}

func decodeReply(data []byte) (r reply, err error) {
	var assignment kmsg.ConsumerMemberAssignment
	if len(data) == 0 {
		return r, nil // The leader has not heard of this member.
	}
	if err := assignment.ReadFrom(data); err != nil {
		return r, err
	}
	err = decodeVersioned(assignment.UserData, &r)
	return r, err
}

func decodeVersioned(data []byte, into any) error {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return err
	}
	if header.Version != wireVersion {
		return fmt.Errorf("it has version %d, and this release reads %d: upgrade this instance", header.Version, wireVersion)
	}
	return json.Unmarshal(data, into)
}
