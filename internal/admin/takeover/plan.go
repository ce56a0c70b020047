// Package takeover hands a stopped Kafka Streams application's offsets and changelogs
// to a topology with the same id. Only streams/admin calls it.
package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

// operationName is what the meta topic and errors call this work.
const operationName = "takeover"

// Options are the user's choices.
type Options struct {
	// Stores gives Java's name for each store that had another.
	Stores map[string]string
	// Waive names obstacles.
	Waive []string
}

// Obstacle is something that cannot be taken over.
type Obstacle struct {
	Name, Detail string
	// IfWaived says what comes of waiving it, and is empty if it cannot be.
	IfWaived string
	Waived   bool
}

// Store is what becomes of one of the topology's stores.
type Store struct {
	Name, Changelog string
	// From is the changelog of Java's that has its rows, or empty if it starts with none.
	From string
	// Finals says that Java recorded which final results it had emitted.
	Finals bool
}

// Plan is what a takeover will do.
type Plan struct {
	// Done says that there is nothing to do, as a takeover has ended.
	Done, Unfinished bool
	Stores           []Store
	// Replace lists the changelogs that are deleted and made again, and Configure the
	// settings that change, by topic.
	Replace   []string
	Configure map[string]map[string]string
	// Left lists the topics under the application's id that it will not use.
	Left      []string
	Obstacles []Obstacle

	options Options
	catalog *provision.Catalog
	record  *meta.Meta
	// found holds all the group's offsets, and offsets those to commit.
	found, offsets provision.Offsets
	// copied names the stores whose changelogs a takeover has filled, or will.
	copied []string
	topics map[string]cluster.Topic
}

// Refusal returns the obstacles that have not been waived.
func (p *Plan) Refusal() error {
	var errs []error
	for _, o := range p.Obstacles {
		switch {
		case o.Waived:
		case o.IfWaived == "":
			errs = append(errs, fmt.Errorf("%s: %s", o.Name, o.Detail))
		default:
			errs = append(errs, fmt.Errorf("%s: %s; if it is waived, %s", o.Name, o.Detail, o.IfWaived))
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return fmt.Errorf("the takeover is refused, and nothing has changed:\n%w", errors.Join(errs...))
}

// session is a connection for work that moves much data.
type session struct {
	cluster *cluster.Cluster
	app     provision.Application
	fetcher *fetch.Fetcher
	// moved resets the stall timeout.
	moved func()
}

const readBudget = 8 << 20

func open(
	ctx context.Context, c *cluster.Cluster, app provision.Application, stallTimeout time.Duration,
) (context.Context, *session, func()) {
	ctx, moved, stop := cluster.WithProgressTimeout(ctx, stallTimeout)
	s := &session{cluster: c, app: app, fetcher: fetch.New(c, readBudget), moved: moved}
	return ctx, s, func() {
		stop()
		s.fetcher.Close()
	}
}

// planner works out a plan.
type planner struct {
	*session
	*Plan
	configs map[string]cluster.Configs
	// clocks holds, by store and partition, the entries of offset metadata that it starts with.
	clocks map[string][]map[string]int64
}

// NewPlan works out a takeover, and changes nothing. It fails if the brokers are
// silent for as long as stallTimeout.
func NewPlan(
	ctx context.Context, c *cluster.Cluster, app provision.Application, options Options, stallTimeout time.Duration,
) (*Plan, error) {
	ctx, s, done := open(ctx, c, app, stallTimeout)
	defer done()
	p := &planner{
		session: s,
		Plan:    &Plan{options: options, Configure: map[string]map[string]string{}},
		clocks:  map[string][]map[string]int64{},
	}
	if err := p.look(ctx); err != nil || p.Done {
		return p.Plan, err
	}
	for _, step := range []func(context.Context) error{p.planStores, p.planLeftovers, p.planOffsets, p.planConfigs, p.proveCreation} {
		if err := step(ctx); err != nil {
			return nil, err
		}
		p.moved()
	}
	return p.Plan, nil
}

// look finds out whose the application is.
func (p *planner) look(ctx context.Context) (err error) {
	c, id := p.cluster, p.app.ID
	if err := operation.CheckStopped(ctx, c, id); err != nil {
		return err
	}
	p.catalog, err = provision.Survey(ctx, c, p.app)
	if err != nil {
		return err
	}
	p.record, err = p.catalog.Record(ctx, c)
	if err != nil {
		return err
	}
	control, err := p.catalog.ReadControl(ctx, c)
	if err != nil {
		return err
	}
	p.topics, err = c.Topics(ctx, nil)
	if err != nil {
		return err
	}
	p.found, err = p.groupOffsets(ctx, p.topics)
	if err != nil {
		return err
	}
	if err := p.decide(control); err != nil || p.Done {
		return err
	}
	if control.Takeover != nil {
		p.copied = slices.Clone(control.Takeover.Copied)
	}
	if control.Takeover != nil && !p.Unfinished {
		p.obstruct("returned", id, "the state goes on as Java has left it",
			"Java has run since the last takeover, and may have repeated final results, "+
				"and missed what Millrace added to copied stores: %s", rebuild)
	}
	p.configs, err = c.Configs(ctx, slices.DeleteFunc(slices.Sorted(maps.Keys(p.topics)), func(name string) bool {
		return !strings.HasPrefix(name, id+"-")
	}))
	return err
}

func (p *planner) decide(control *meta.Control) error {
	id := p.app.ID
	// Offsets in topics that the topology does not read are never stamped, so they prove nothing.
	read := maps.Clone(p.found)
	for tp := range read {
		if p.catalog.Layout.Partitions(tp.Topic) == 0 {
			delete(read, tp)
		}
	}
	p.Unfinished = p.record.Operation == operationName
	switch {
	case p.record.Operation != "" && !p.Unfinished:
		return fmt.Errorf("a %s of application %q has begun and not ended: let it finish, or run it again", p.record.Operation, id)
	case len(read) == 0:
		return fmt.Errorf("group %q has no offsets in the topology's input, so there is nothing to continue from: "+
			"check the application id and the topics; if the offsets have expired, reset the application", id)
	case p.Unfinished || provision.LeftByJava(p.cluster, p.record, control, read):
		return nil
	case control.Takeover != nil:
		p.Done = true
		return nil
	default:
		return fmt.Errorf("the offsets of group %q are not those of Kafka Streams, so there is nothing to take over: "+
			"run the application, or check its id", id)
	}
}

// obstruct adds an obstacle, and reports whether it is waived.
func (p *planner) obstruct(kind, name, ifWaived, format string, args ...any) bool {
	o := Obstacle{Name: kind + ":" + name, Detail: fmt.Sprintf(format, args...), IfWaived: ifWaived}
	o.Waived = ifWaived != "" && slices.Contains(p.options.Waive, o.Name)
	p.Obstacles = append(p.Obstacles, o)
	return o.Waived
}

// planConfigs brings the topics that stay in use to Millrace's settings. Above all,
// Java's retention on window changelogs would delete live rows.
func (p *planner) planConfigs(context.Context) error {
	for _, spec := range p.app.DataSpecs(p.catalog.Layout) {
		if p.topics[spec.Name].Partitions == 0 || slices.Contains(p.Replace, spec.Name) {
			continue
		}
		have := p.configs[spec.Name]
		if have == nil {
			return fmt.Errorf("cannot read the configs of topic %q: grant DescribeConfigs and AlterConfigs on it", spec.Name)
		}
		changes := map[string]string{}
		for _, name := range []string{"cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type"} {
			if now, known := have[name]; known && now != spec.Configs[name] {
				changes[name] = spec.Configs[name]
			}
		}
		for _, name := range have.TimestampLimits() {
			if want := cmp.Or(spec.Configs[name], cluster.NoLimit); have[name] != want {
				changes[name] = want
			}
		}
		if len(changes) > 0 {
			p.Configure[spec.Name] = changes
		}
	}
	return nil
}

// proveCreation makes sure that the cluster will make the topics that are missing or replaced.
func (p *planner) proveCreation(ctx context.Context) error {
	specs := slices.DeleteFunc(p.app.DataSpecs(p.catalog.Layout), func(spec cluster.TopicSpec) bool {
		return p.topics[spec.Name].Partitions > 0 && !slices.Contains(p.Replace, spec.Name)
	})
	return p.app.ProveCreation(ctx, p.cluster, p.catalog.Layout, specs)
}
