package apptest

import (
	"crypto/rand"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

// GroupTypes are those of Kafka's groups besides the classic one, which Millrace uses.
var GroupTypes = []string{"consumer", "streams", "share"}

// The member epochs by which a heartbeat joins and leaves.
const joining, leaving = 0, -1

// JoinAs puts a member in the site's group, under one of [GroupTypes].
// It sends no more heartbeats, and so stays for the brokers' session timeout of 45 s.
func (s *Site) JoinAs(groupType string) (leave func()) {
	s.T.Helper()
	if groupType == "streams" && !kafkatest.Real() {
		s.T.Skip("kfake has no streams groups")
	}
	if kafkatest.BeforeKafka4() {
		s.T.Skip("Kafka 3 has only classic groups")
	}
	client, member := kafkatest.Client(s.T, s.Brokers), rand.Text()
	beat := func(epoch int32) {
		s.T.Helper()
		kafkatest.Eventually(s.T, "a heartbeat to pass", func() bool {
			coordinator := s.Admin.FindGroupCoordinators(s.T.Context(), s.ID)[s.ID]
			if coordinator.Err != nil {
				return false
			}
			err := s.heartbeat(client.Broker(int(coordinator.NodeID)), groupType, member, epoch)
			if !kerr.IsRetriable(err) {
				Must(s.T, err)
			}
			return err == nil
		})
	}
	beat(joining)
	return func() { beat(leaving) }
}

func (s *Site) heartbeat(coordinator kmsg.Requestor, groupType, member string, epoch int32) error {
	const rebalanceMillis = 60_000
	ctx, topics := s.T.Context(), []string{s.In}
	switch groupType {
	case "consumer":
		request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		request.Group = s.ID
		request.MemberID = member
		request.MemberEpoch = epoch
		if epoch == joining {
			request.RebalanceTimeoutMillis = rebalanceMillis
			request.SubscribedTopicNames = topics
			request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		}
		response, err := request.RequestWith(ctx, coordinator)
		Must(s.T, err)
		return kerr.ErrorForCode(response.ErrorCode)
	case "streams":
		request := kmsg.NewPtrStreamsGroupHeartbeatRequest()
		request.Group = s.ID
		request.MemberID = member
		request.MemberEpoch = epoch
		if epoch == joining {
			none := []kmsg.TaskIDs{}
			request.RebalanceTimeoutMillis = rebalanceMillis
			request.ProcessID = &member
			request.ActiveTasks = none
			request.StandbyTasks = none
			request.WarmupTasks = none
			request.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{
				Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{{SubtopologyID: "0", SourceTopics: topics}},
			}
		}
		response, err := request.RequestWith(ctx, coordinator)
		Must(s.T, err)
		return kerr.ErrorForCode(response.ErrorCode)
	default:
		request := kmsg.NewPtrShareGroupHeartbeatRequest()
		request.GroupID = s.ID
		request.MemberID = member
		request.MemberEpoch = epoch
		if epoch == joining {
			// With a topic that exists, the group would need a share coordinator, which by default takes three brokers.
			request.SubscribedTopicNames = []string{s.ID + ".absent"}
		}
		response, err := request.RequestWith(ctx, coordinator)
		Must(s.T, err)
		return kerr.ErrorForCode(response.ErrorCode)
	}
}
