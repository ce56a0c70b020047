package provision

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

// checkAdmission finds, as far as the brokers tell, what they would refuse only once the
// instance has made its topics and joins, reads or commits.
func (in *inspection) checkAdmission(ctx context.Context, transactionalID string) error {
	bounded, cancel := context.WithTimeout(ctx, cluster.OptionalTimeout)
	defer cancel()
	err := errors.Join(in.checkTopicRights(bounded), in.checkGroupRights(bounded), in.checkTransactionRights(bounded, transactionalID))
	if err == nil && (len(in.missing) > 0 || in.record.Layouts[in.catalog.fingerprint()] == 0) {
		// Otherwise nothing is written before the brokers check these themselves.
		err = in.checkTimeouts(bounded, transactionalID)
	}
	return errors.Join(err, ctx.Err())
}

// denies gives the benefit of the doubt to a broker that does not list even the right by which it has answered.
func denies(operations int32, operation kmsg.ACLOperation) bool {
	return operations&(1<<kmsg.ACLOperationDescribe) != 0 && operations&(1<<operation) == 0
}

// checkTopicRights looks only at inputs, as an application may never write some of its outputs.
func (in *inspection) checkTopicRights(ctx context.Context) error {
	layout := in.catalog.Layout
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	request.Topics = []kmsg.MetadataRequestTopic{}
	for _, name := range in.catalog.Names() {
		if layout.Partitions(name) > 0 {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
	}
	response, _ := request.RequestWith(ctx, in.cluster.Client)
	if response == nil {
		return nil
	}
	var errs []error
	for _, topic := range response.Topics {
		if topic.Topic != nil && denies(topic.AuthorizedOperations, kmsg.ACLOperationRead) {
			errs = append(errs, cluster.Permanent(fmt.Sprintf("read topic %q", *topic.Topic), kerr.TopicAuthorizationFailed))
		}
	}
	return errors.Join(errs...)
}

// nobody is a member id that no coordinator has given out.
const nobody = "nobody"

func (in *inspection) checkGroupRights(ctx context.Context) error {
	described, _ := group.Describe(ctx, in.cluster, in.app.ID)
	denied := denies(described.Operations, kmsg.ACLOperationRead)
	if described.State == "Dead" {
		// Kafka 4 lists no rights to a group that does not exist. A heartbeat needs the same one as a join.
		request := kmsg.NewPtrHeartbeatRequest()
		request.Group = in.app.ID
		request.MemberID = nobody
		response, err := request.RequestWith(ctx, in.cluster.Client)
		denied = err == nil && response.ErrorCode == kerr.GroupAuthorizationFailed.Code
	}
	if denied {
		return cluster.Permanent(fmt.Sprintf("join group %q", in.app.ID), kerr.GroupAuthorizationFailed)
	}
	return nil
}

// checkTransactionRights looks a coordinator up, which needs a right that Write implies.
func (in *inspection) checkTransactionRights(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	err := in.cluster.Admin.FindTxnCoordinators(ctx, id)[id].Err
	if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return cluster.Permanent(fmt.Sprintf("use transactional id %q", id), err)
	}
	return nil
}

// checkTimeouts goes by the coordinator's configs. Not every broker enforces those that it
// describes, so a timeout that seems out of bounds is put to it, in a request that it should refuse.
func (in *inspection) checkTimeouts(ctx context.Context, transactionalID string) error {
	app := in.app
	coordinator := in.cluster.Admin.FindGroupCoordinators(ctx, app.ID)[app.ID]
	var limits cluster.Configs
	if coordinator.Err == nil {
		limits, _ = in.cluster.BrokerConfigs(ctx, coordinator.NodeID)
	}
	session := app.SessionTimeout.Milliseconds()
	shortest := limits.Int("group.min.session.timeout.ms", 0)
	longest := limits.Limit("group.max.session.timeout.ms", cluster.Unlimited)
	if (session < shortest || session > longest) && in.refusesSession(ctx) {
		return cluster.Permanent(fmt.Sprintf("join group %q", app.ID), kerr.InvalidSessionTimeout)
	}
	tooLong := app.TransactionTimeout.Milliseconds() > limits.Limit("transaction.max.timeout.ms", cluster.Unlimited)
	if transactionalID != "" && tooLong && in.refusesTransaction(ctx, transactionalID) {
		return cluster.Permanent("commit", kerr.InvalidTransactionTimeout)
	}
	return nil
}

// refusesSession joins as a member that does not exist, which cannot succeed or disturb the group.
func (in *inspection) refusesSession(ctx context.Context) bool {
	request := kmsg.NewPtrJoinGroupRequest()
	request.Group = in.app.ID
	request.MemberID = nobody
	request.SessionTimeoutMillis = int32(in.app.SessionTimeout.Milliseconds())
	response, err := request.RequestWith(ctx, in.cluster.Client)
	return err == nil && response.ErrorCode == kerr.InvalidSessionTimeout.Code
}

func (in *inspection) refusesTransaction(ctx context.Context, id string) bool {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID = &id
	request.TransactionTimeoutMillis = int32(in.app.TransactionTimeout.Milliseconds())
	response, err := request.RequestWith(ctx, in.cluster.Client)
	return err == nil && response.ErrorCode == kerr.InvalidTransactionTimeout.Code
}
