package reset

import (
	"context"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/topology"
)

// neighbours are the applications that could have made a topic of the same name:
// store "eu-counts" of "shop" and store "counts" of "shop-eu" spell their changelogs alike.
type neighbours struct {
	cluster *cluster.Cluster
	app     string
	topics  map[string]cluster.Topic
	records map[string]*meta.Meta
}

// checkUnclaimed refuses a topic that another application has recorded. If that
// one's record is closed to us, our own record must vouch for the topic.
func (n neighbours) checkUnclaimed(ctx context.Context, topic cluster.Topic, recorded bool) error {
	for i, letter := range topic.Name {
		other := topic.Name[:i]
		if letter != '-' || other == n.app || n.topics[topology.MetaTopic(other)].Partitions != 1 {
			continue
		}
		if n.records[other] == nil {
			record, err := meta.Read(ctx, n.cluster, n.topics[topology.MetaTopic(other)])
			if err != nil && recorded && ctx.Err() == nil {
				continue
			} else if err != nil {
				return fmt.Errorf("cannot tell whether topic %q belongs to application %q: %w", topic.Name, other, err)
			}
			n.records[other] = record
		}
		if claims(n.cluster, n.records[other], topic) {
			return fmt.Errorf("topic %q belongs to application %q, whose id and step spell the same name: rename the step in %q",
				topic.Name, other, n.app)
		}
	}
	return nil
}

// checkRights refuses a reset that would be denied half way.
func checkRights(ctx context.Context, c *cluster.Cluster, app string, described group.Description, topics []cluster.Topic) error {
	var denied []string
	if described.State != "Dead" && !mayDelete(described.Operations) {
		denied = append(denied, "group "+app)
	}
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	request.Topics = []kmsg.MetadataRequestTopic{}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic.Name})
	}
	var response *kmsg.MetadataResponse
	err := c.Retry(ctx, "look up the rights to topics", func() (err error) {
		response, err = request.RequestWith(ctx, c.Client)
		return err
	})
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		if topic.ErrorCode == 0 && topic.Topic != nil && !mayDelete(topic.AuthorizedOperations) {
			denied = append(denied, "topic "+*topic.Topic)
		}
	}
	if len(denied) > 0 {
		return fmt.Errorf("a reset or a restore must delete %q, which this user may not: grant Delete on them, and Create on the topics",
			denied)
	}
	return nil
}

// mayDelete gives the benefit of the doubt to a broker that does not tell.
func mayDelete(operations int32) bool {
	return operations == math.MinInt32 || operations&(1<<kmsg.ACLOperationDelete) != 0
}
