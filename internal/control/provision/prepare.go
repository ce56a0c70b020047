package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Prepare makes the cluster ready for an application to run, or says why it must not.
func Prepare(ctx context.Context, c *cluster.Cluster, app Application) (*Catalog, error) {
	catalog, err := awaitUserTopics(ctx, c, app)
	if err != nil {
		return nil, err
	}
	// Offsets are read before topics, so that what another instance has created
	// and already committed to cannot look lost.
	committed, err := catalog.committedInputs(ctx, c)
	if err != nil {
		return nil, err
	}
	record, err := catalog.readMeta(ctx, c, app)
	if err != nil {
		return nil, err
	}
	catalog, err = Survey(ctx, c, app)
	if err != nil {
		return nil, err
	}
	catalog.Control, err = catalog.ReadControl(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := catalog.checkNotJava(ctx, c, record, committed); err != nil {
		return nil, err
	}
	review, err := catalog.review(ctx, c, record, app.Accepted)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(catalog.checkSizes(), catalog.checkLosses(ctx, c, record, committed), review.refusal()); err != nil {
		return nil, err
	}
	for _, spec := range app.InternalTopics(catalog.Layout) {
		if err := catalog.create(ctx, c, spec); err != nil {
			return nil, err
		}
	}
	catalog.Configs, err = c.Configs(ctx, catalog.Names())
	if err != nil {
		return nil, err
	}
	if err := errors.Join(catalog.checkSizes(), catalog.checkConfigs(c.Logger)); err != nil {
		return nil, err
	}
	if record.Application != "" { // On a first start everything is new.
		review.log(c.Logger)
	}
	return catalog, catalog.register(ctx, c, record, review.news)
}

// topicLooks take about a second together.
const topicLooks = 9

// awaitUserTopics looks more than once, because a broker may not yet have heard of a
// topic whose creation the controller has confirmed.
func awaitUserTopics(ctx context.Context, c *cluster.Cluster, app Application) (*Catalog, error) {
	var backoff cluster.Backoff
	for look := 1; ; look++ {
		catalog, err := Survey(ctx, c, app)
		if err == nil {
			err = catalog.CheckOutputs()
		}
		if err == nil || look == topicLooks || backoff.Wait(ctx, c.Logger, "look up topics", err) != nil {
			return catalog, err
		}
	}
}

// Report is what Prepare would find.
type Report struct {
	// Deployed is false if there is no topology to compare with.
	Deployed bool
	Changes  []Change
	// Problems stop a start, and cannot be accepted.
	Problems []string
}

// Check makes the checks of Prepare, and changes nothing.
func Check(ctx context.Context, c *cluster.Cluster, app Application) (report Report, err error) {
	catalog, err := Survey(ctx, c, app)
	if err != nil {
		return report, err
	}
	committed, err := catalog.committedInputs(ctx, c)
	if err != nil {
		return report, err
	}
	record, err := catalog.Record(ctx, c)
	if err != nil {
		return report, err
	}
	catalog.Configs, err = c.Configs(ctx, catalog.Names())
	if err != nil {
		return report, err
	}
	catalog.Control, err = catalog.ReadControl(ctx, c)
	if err != nil {
		return report, err
	}
	if err := catalog.checkNotJava(ctx, c, record, committed); err != nil && record.Operation == "" {
		return Report{Problems: []string{err.Error()}}, ctx.Err()
	}
	review, err := catalog.review(ctx, c, record, app.Accepted)
	if err != nil {
		return report, err
	}
	report = Report{Deployed: len(record.Topologies) > 0, Changes: review.changes}
	problems := errors.Join(catalog.checkOperation(record), catalog.CheckOutputs(), catalog.checkSizes(),
		catalog.checkLosses(ctx, c, record, committed), catalog.checkConfigs(c.Logger))
	if problems != nil {
		report.Problems = strings.Split(problems.Error(), "\n")
	}
	return report, ctx.Err()
}

func (c *Catalog) create(ctx context.Context, cl *cluster.Cluster, spec cluster.TopicSpec) (err error) {
	if c.Topics[spec.Name].Partitions == 0 {
		c.Topics[spec.Name], err = cl.Create(ctx, spec)
		cl.Logger.Info("creating an internal topic", zap.String("topic", spec.Name), zap.Int32("partitions", spec.Partitions))
	}
	return err
}

// committedInputs returns the group's offsets in all that the tasks read.
func (c *Catalog) committedInputs(ctx context.Context, cl *cluster.Cluster) (Offsets, error) {
	return cl.Committed(ctx, c.Layout.App, c.AllInputs(), false)
}

// started reports whether a sub-topology has committed some input.
func (c *Catalog) started(g *topology.Subtopology, committed Offsets) bool {
	topics := c.Layout.Topics(g)
	for tp, offset := range committed {
		if offset.At > 0 && !g.Global && slices.Contains(topics, tp.Topic) {
			return true
		}
	}
	return false
}

// EnsureMeta creates the meta topic if the catalog lacks it, and adds it to the catalog.
func (c *Catalog) EnsureMeta(ctx context.Context, cl *cluster.Cluster, app Application) (cluster.Topic, error) {
	spec := app.MetaSpec()
	err := c.create(ctx, cl, spec)
	return c.Topics[spec.Name], err
}

func (c *Catalog) readMeta(ctx context.Context, cl *cluster.Cluster, app Application) (*meta.Meta, error) {
	topic, err := c.EnsureMeta(ctx, cl, app)
	if err != nil {
		return nil, err
	}
	record, err := meta.Read(ctx, cl, topic)
	if err != nil {
		return nil, err
	}
	return record, c.checkOperation(record)
}

func (c *Catalog) checkOperation(record *meta.Meta) error {
	if record.Operation == "" {
		return nil
	}
	return fmt.Errorf("a %s of application %q has begun and not ended: let it finish, or run it again", record.Operation, c.Layout.App)
}

// Record reads the application's meta topic.
func (c *Catalog) Record(ctx context.Context, cl *cluster.Cluster) (*meta.Meta, error) {
	return meta.Read(ctx, cl, c.Topics[topology.MetaTopic(c.Layout.App)])
}

// ReadControl reads what commands and instances have written to the meta topic.
func (c *Catalog) ReadControl(ctx context.Context, cl *cluster.Cluster) (*meta.Control, error) {
	return meta.ReadControl(ctx, cl, c.Topics[topology.MetaTopic(c.Layout.App)])
}

// Current reports whether no reset has ended since Prepare, and fails during one.
//
// Call it after joining the group. A reset records itself in the meta topic and then
// looks at the group, so one of the two is sure to see the other.
func (c *Catalog) Current(ctx context.Context, cl *cluster.Cluster) (bool, error) {
	record, err := c.Record(ctx, cl)
	if err != nil {
		return false, err
	}
	return record.Epoch == c.Epoch, c.checkOperation(record)
}

func (c *Catalog) checkSizes() error {
	var errs []error
	for _, want := range c.Layout.Internal {
		have := c.Topics[want.Name].Partitions
		if have == 0 || have == want.Partitions {
			continue
		}
		reason := fmt.Sprintf("the topology asks for %d", want.Partitions)
		if want.SizedBy != "" {
			reason = fmt.Sprintf("topic %q has %d", want.SizedBy, want.Partitions)
		}
		errs = append(errs, fmt.Errorf("internal topic %q has %d partitions but %s, so keys would reach tasks that lack their state: "+
			"do not add partitions to it; go back to %d, or reset the application",
			want.Name, have, reason, have))
	}
	return errors.Join(errs...)
}

// writers returns the sub-topology that writes each internal topic.
func (c *Catalog) writers() map[string]*topology.Subtopology {
	writers := map[string]*topology.Subtopology{}
	for _, r := range c.Layout.Repartitions {
		writers[topology.RepartitionTopic(c.Layout.App, r)] = r.Writer.Subtopology
	}
	for _, g := range c.Layout.Subtopologies {
		for _, store := range g.Stores {
			writers[topology.Changelog(c.Layout.App, store)] = g
		}
	}
	return writers
}

// checkLosses refuses to start without a topic that holds the results of
// committed input. A topic that the application has never used is simply new.
func (c *Catalog) checkLosses(ctx context.Context, cl *cluster.Cluster, record *meta.Meta, committed Offsets) error {
	var errs []error
	writers := c.writers()
	for _, internal := range c.Layout.Internal {
		topic, exists := c.Topics[internal.Name]
		last, known := record.Topics[internal.Name]
		replaced := exists && known && last.ID != topic.ID.String()
		if replaced {
			cl.Logger.Warn("an internal topic is not the one that the application last used", zap.String("topic", topic.Name))
		}
		if !c.started(writers[internal.Name], committed) || c.retired(record, internal.Name) {
			continue
		}
		// With no record at all, the meta topic was lost along with the rest.
		lost := replaced || !exists && (known || record.Application == "" && internal.Changelog)
		if replaced && last.Cluster != cl.ID {
			var err error
			// A copy on a mirrored cluster has a new id too, but it has the records.
			lost, err = isEmpty(ctx, cl, cluster.Partitions(topic))
			if err != nil {
				return err
			}
		}
		if lost {
			errs = append(errs,
				fmt.Errorf("internal topic %q has been deleted, but group %q has committed the input that led to its records: "+
					"reset the application to start again, or restore the topic and delete %q",
					internal.Name, c.Layout.App, topology.MetaTopic(c.Layout.App)))
		}
	}
	return errors.Join(errs...)
}

func isEmpty(ctx context.Context, cl *cluster.Cluster, partitions []record.TopicPartition) (bool, error) {
	ends, err := cl.Offsets(ctx, cluster.End, partitions)
	return !slices.ContainsFunc(partitions, func(tp record.TopicPartition) bool { return ends[tp] > 0 }), err
}

func (c *Catalog) checkConfigs(logger *zap.Logger) error {
	var errs []error
	var unread []string
	for _, topic := range c.Layout.Internal {
		configs := c.Configs[topic.Name]
		policy := configs["cleanup.policy"]
		compacts, expires := strings.Contains(policy, "compact"), strings.Contains(policy, "delete") &&
			(configs.Int("retention.ms", -1) >= 0 || configs.Int("retention.bytes", -1) >= 0)
		switch {
		case c.Topics[topic.Name].Partitions == 0:
		case configs == nil:
			unread = append(unread, topic.Name)
		case configs["message.timestamp.type"] == "LogAppendTime":
			errs = append(errs, fmt.Errorf("internal topic %q would replace events' times with the broker's: "+
				"set its message.timestamp.type to CreateTime", topic.Name))
		case topic.Changelog && expires && !compacts:
			errs = append(errs,
				fmt.Errorf("changelog %q would delete live state when it grows old: set its cleanup.policy to compact", topic.Name))
		case !topic.Changelog && compacts:
			errs = append(errs, fmt.Errorf("repartition topic %q would compact away unread records: "+
				"set its cleanup.policy to delete, and its retention.ms to -1", topic.Name))
		case expires:
			logger.Warn("retention can delete records of an internal topic that are still needed; "+
				"set its retention.ms and retention.bytes to -1", zap.String("topic", topic.Name))
		}
	}
	if len(unread) > 0 {
		logger.Warn("not allowed to read the configs of internal topics, so they are unchecked and Kafka's default limits are assumed",
			zap.Strings("topics", unread))
	}
	return errors.Join(errs...)
}
