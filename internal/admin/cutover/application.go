package cutover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/lease"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

// application is one of the two in a cut-over, as Kafka shows it. The command has no topology for the old one.
type application struct {
	id      string
	cluster *cluster.Cluster
	log     *lease.Log

	// survey sets the rest.
	record *meta.Meta
	shape  shape
}

// shape is what every member of a group says of its topology.
type shape struct {
	// inputs has the size of each topic in which the group has a position.
	inputs map[string]int32
	// lifetimes is [group.Profile.WindowLifetimes].
	lifetimes map[string]int64
	// These are [group.Profile.HoldingStores] and [group.Profile.FeedbackTopics].
	holding, feedback []string
}

func (s shape) equal(other shape) bool {
	return maps.Equal(s.inputs, other.inputs) && maps.Equal(s.lifetimes, other.lifetimes) &&
		slices.Equal(s.holding, other.holding) && slices.Equal(s.feedback, other.feedback)
}

// notYetError says why a cut-over cannot go on now, though it may in a moment.
type notYetError struct{ reason string }

func (e *notYetError) Error() string { return e.reason }

func notYet(format string, args ...any) error {
	return &notYetError{reason: fmt.Sprintf(format, args...)}
}

func isNotYet(err error) bool {
	_, is := errors.AsType[*notYetError](err)
	return is
}

func openApplication(ctx context.Context, c *cluster.Cluster, id string) (*application, error) {
	log, err := lease.Open(ctx, c, id)
	return &application{id: id, cluster: c, log: log}, err
}

// survey reads the application's record and its shape, and refuses one that cannot take part.
func (a *application) survey(ctx context.Context) (err error) {
	a.shape, err = a.readShape(ctx)
	if err != nil {
		return err
	}
	// An instance records its topics before it joins the group, so this order finds all that the members read.
	a.record, err = meta.Read(ctx, a.cluster, a.log.Topic())
	if err != nil {
		return err
	}
	control := a.log.Control()
	if a.redriving() {
		return notYet("application %q is redriving dead letters: let it finish, or cancel that", a.id)
	}
	if len(control.WriteOuts(a.record.Epoch)) > 0 {
		return notYet("application %q is still writing out tables", a.id)
	}
	return nil
}

func (a *application) redriving() bool {
	control := a.log.Control()
	signature := redrive.Signature(a.id, a.log.Topic().ID, a.record.Epoch)
	return control.Redrive != nil && !control.RedriveClosed && control.Redrive.Signature == signature
}

func (a *application) readShape(ctx context.Context) (shape, error) {
	described, err := group.Describe(ctx, a.cluster, a.id)
	if err != nil {
		return shape{}, err
	}
	found, err := shapeOf(a.id, described)
	if err != nil {
		return found, err
	}
	topics, err := a.cluster.Topics(ctx, slices.Sorted(maps.Keys(found.inputs)))
	if err != nil {
		return found, err
	}
	for name, size := range found.inputs {
		if now := topics[name].Partitions; now != size {
			return found, notYet("topic %q has %d partitions, and application %q still reads %d", name, now, a.id, size)
		}
	}
	return found, nil
}

func shapeOf(app string, described group.Description) (common shape, err error) {
	if len(described.Members) == 0 {
		return common, notYet("application %q is not running: start it, since each application must run up to the cut", app)
	}
	if err := lease.CheckMembers(app, described); err != nil {
		return common, err
	}
	if described.Unsettled() {
		return common, notYet("application %q is rebalancing", app)
	}
	for i, member := range described.Members {
		own := shape{
			inputs: map[string]int32{}, lifetimes: member.Profile.WindowLifetimes,
			holding: member.Profile.HoldingStores, feedback: member.Profile.FeedbackTopics,
		}
		for _, sub := range member.Profile.Subtopologies {
			maps.Copy(own.inputs, sub.Inputs)
		}
		if first := described.Members[0]; i > 0 && (!own.equal(common) || member.Profile.Revision != first.Profile.Revision) {
			return common, notYet("instances %q and %q of application %q run different topologies: finish the deploy",
				first.Name, member.Name, app)
		}
		common = own
	}
	return common, nil
}

// checkFree has the caller look again if another command holds the application, or has just fenced it.
func (a *application) checkFree() error {
	control := a.log.Control()
	if control.Order != nil {
		return notYet("application %q is in the middle of another command's %s", a.id, control.Order.Purpose)
	}
	return waitIfTaken(control.CheckNotFenced())
}

// checkUnchanged fails if the orders may not have covered all that the group reads.
func (a *application) checkUnchanged(ctx context.Context) error {
	now, err := a.readShape(ctx)
	if err == nil && !now.equal(a.shape) {
		return fmt.Errorf("the topics or the topology of application %q have changed", a.id)
	}
	return err
}

func (a *application) isInternal(topic string) bool {
	_, recorded := a.record.Topics[topic]
	return recorded
}

// look reads the offsets before the ends, as [orders.Check] requires.
func (a *application) look(ctx context.Context) ([]orders.Partition, error) {
	var all []record.TopicPartition
	for _, name := range slices.Sorted(maps.Keys(a.shape.inputs)) {
		all = append(all, cluster.Partitions(cluster.Topic{Name: name, Partitions: a.shape.inputs[name]})...)
	}
	committed, err := a.cluster.Committed(ctx, a.id, all, false)
	if err != nil {
		return nil, err
	}
	ends, err := a.cluster.Offsets(ctx, cluster.End, all)
	if err != nil {
		return nil, err
	}
	partitions := make([]orders.Partition, len(all))
	for i, tp := range all {
		partitions[i] = orders.Partition{
			TopicPartition: tp, Internal: a.isInternal(tp.Topic),
			Committed: committed[tp].At, Metadata: committed[tp].Metadata, End: ends[tp],
		}
	}
	return partitions, nil
}
