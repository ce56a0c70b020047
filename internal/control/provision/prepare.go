package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Startup is what is particular to one start.
type Startup struct {
	// Timeout bounds one attempt at the checks. Zero is no bound.
	Timeout time.Duration
	// Patient has an attempt that times out followed by another, so that any outage is waited out.
	// One endless attempt would not do, as it could be asking about a topic that has since been deleted.
	Patient bool
	// Waiting, if set, hears why the start waits for a topic, and then nil.
	Waiting func(error)
	// TransactionalID is one that the instance will use, or empty if it uses none.
	TransactionalID string
}

// Prepare makes the cluster ready for an application to run, or says why it must not.
// It writes nothing until every check has passed.
func Prepare(ctx context.Context, c *cluster.Cluster, app Application, startup Startup) (*Catalog, error) {
	waiting := patternWait{report: startup.Waiting, logger: c.Logger}
	defer waiting.end()
	for {
		bounded, cancel := startup.bound(ctx)
		catalog, err := attempt(bounded, c, app, startup.TransactionalID, &waiting)
		timedOut := bounded.Err() != nil && ctx.Err() == nil
		cancel()
		switch {
		case len(unmatched(err)) > 0:
			startup.Patient = true // The brokers have answered, so the addresses are right.
			if err := waiting.pause(ctx, err); err != nil {
				return nil, err
			}
		case err == nil || !timedOut || !startup.Patient:
			return catalog, err
		}
	}
}

func attempt(ctx context.Context, c *cluster.Cluster, app Application, transactionalID string, waiting *patternWait) (*Catalog, error) {
	if err := awaitUserTopics(ctx, c, app); err != nil {
		return nil, err
	}
	waiting.end()
	found, err := inspect(ctx, c, app)
	if err != nil {
		return nil, err
	}
	if err := found.refusal(ctx); err != nil {
		return nil, err
	}
	if err := found.checkAdmission(ctx, transactionalID); err != nil {
		return nil, err
	}
	found.catalog.awaited = waiting.patterns
	return found.catalog, found.deploy(ctx)
}

func (s Startup) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, s.Timeout)
}

// inspection is what a start finds on the cluster.
type inspection struct {
	cluster   *cluster.Cluster
	app       Application
	catalog   *Catalog
	record    *meta.Meta
	committed Offsets
	review    *review
	// missing holds the internal topics to create, as the cluster will take them.
	missing []cluster.TopicSpec
}

// inspect changes nothing.
func inspect(ctx context.Context, c *cluster.Cluster, app Application) (*inspection, error) {
	first, err := Survey(ctx, c, app)
	if err != nil {
		return nil, err
	}
	in := &inspection{cluster: c, app: app}
	// Offsets are read before the record and the topics, so that a topic which another
	// instance has created and already committed to cannot look lost.
	in.committed, err = c.Committed(ctx, app.ID, first.AllInputs(), false)
	if err != nil {
		return nil, err
	}
	metaTopic, err := findMeta(ctx, c, app)
	if err != nil {
		return nil, err
	}
	in.record, err = meta.Read(ctx, c, metaTopic)
	if err != nil {
		return nil, err
	}
	in.catalog, err = Survey(ctx, c, app)
	if err != nil {
		return nil, err
	}
	in.catalog.Control, err = meta.ReadControl(ctx, c, metaTopic)
	if err != nil {
		return nil, err
	}
	in.catalog.Configs, err = c.Configs(ctx, in.catalog.Names())
	if err != nil {
		return nil, err
	}
	in.review, err = in.catalog.review(ctx, c, in.record, app.Accepted)
	return in, err
}

// findMeta returns the zero topic only if the controller, too, knows of none. A broker's
// view can lag, and without its record an application would take itself for new.
func findMeta(ctx context.Context, c *cluster.Cluster, app Application) (topic cluster.Topic, err error) {
	spec := app.MetaSpec()
	err = c.Retry(ctx, fmt.Sprintf("look up topic %q", spec.Name), func() error {
		found, err := c.Topics(ctx, []string{spec.Name})
		topic = found[spec.Name]
		if err != nil || topic.Partitions > 0 {
			return err
		}
		if _, err := c.Validate(ctx, spec); errors.Is(err, kerr.TopicAlreadyExists) {
			return kerr.UnknownTopicOrPartition
		}
		return ctx.Err() // A refusal to create it is reported with those of the other topics.
	})
	return topic, err
}

// refusal says why the application must not start, or is nil.
func (in *inspection) refusal(ctx context.Context) error {
	if err := in.checkOwnership(ctx); err != nil {
		return err
	}
	if err := errors.Join(in.checkTopics(ctx), in.review.refusal(), in.checkShadow(ctx)); err != nil {
		return err
	}
	if err := in.checkPositions(ctx); err != nil {
		return err
	}
	return in.planTopics(ctx)
}

// checkOwnership refuses an application that a tool or Kafka Streams has in hand. No other check means anything then.
func (in *inspection) checkOwnership(ctx context.Context) error {
	if err := errors.Join(in.catalog.Control.CheckNotFenced(), in.catalog.checkOperation(in.record)); err != nil {
		return err
	}
	return in.catalog.checkNotJava(ctx, in.cluster, in.record, in.committed)
}

func (in *inspection) checkTopics(ctx context.Context) error {
	c := in.catalog
	return errors.Join(c.CheckOutputs(), c.checkSizes(), c.checkLosses(ctx, in.cluster, in.record, in.committed), c.checkConfigs())
}

// deploy makes the start's writes.
func (in *inspection) deploy(ctx context.Context) (err error) {
	c := in.catalog
	for _, spec := range in.missing {
		if err := c.create(ctx, in.cluster, spec); err != nil {
			return err
		}
	}
	if len(in.missing) > 0 {
		c.Configs, err = in.cluster.Configs(ctx, c.Names())
		if err != nil {
			return err
		}
		// Someone else may have made one of them first.
		if err := errors.Join(c.checkSizes(), c.checkConfigs()); err != nil {
			return err
		}
	}
	c.warnOfConfigs(in.cluster.Logger)
	if err := c.liftTimestampLimits(ctx, in.cluster); err != nil {
		return err
	}
	if in.record.Application != "" { // On a first start everything is new.
		in.review.log(in.cluster.Logger)
	}
	c.Control, err = c.RecordShadow(ctx, in.cluster, in.app, c.Control)
	if err != nil {
		return err
	}
	return c.register(ctx, in.cluster, in.record, in.committed, in.review.news)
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
	in, err := inspect(ctx, c, app)
	if err != nil {
		return report, err
	}
	problems := in.checkOwnership(ctx)
	if problems != nil && in.record.Operation == "" {
		return Report{Problems: []string{problems.Error()}}, ctx.Err()
	}
	report = Report{Deployed: len(in.record.Topologies) > 0, Changes: in.review.changes}
	problems = errors.Join(problems, in.checkTopics(ctx), in.checkShadow(ctx))
	if problems == nil {
		problems = in.checkPositions(ctx)
	}
	// Whoever checks a deploy need not have the application's rights.
	if err := in.planTopics(ctx); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		problems = errors.Join(problems, err)
	}
	in.catalog.warnOfConfigs(c.Logger)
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
