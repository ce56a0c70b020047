package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/topology"
)

// review compares a topology with the parts on record, which are those of every
// deploy since the last reset.
type review struct {
	catalog  *Catalog
	cluster  *cluster.Cluster
	record   *meta.Meta
	accepted []string

	stores, repartitions map[string]meta.Part
	// number orders the topology among those that have run.
	number int64
	// rollback says that it has run before, and has no part that the record lacks.
	rollback bool

	changes []Change
	// news puts the topology on record.
	news map[string]any
}

func (c *Catalog) review(ctx context.Context, cl *cluster.Cluster, record *meta.Meta, accepted []string) (*review, error) {
	r := &review{
		catalog:      c,
		cluster:      cl,
		record:       record,
		accepted:     accepted,
		stores:       storeParts(c.Layout),
		repartitions: repartitionParts(c.Layout.Plan),
		news:         map[string]any{},
	}
	fingerprint := digest([]string{fmt.Sprint("stores ", names(r.stores)), fmt.Sprint("repartitions ", names(r.repartitions))})
	r.number = record.Topologies[fingerprint]
	r.rollback = r.number != 0 && allDeployed(r.stores, record.Stores) && allDeployed(r.repartitions, record.Repartitions)
	if r.number == 0 {
		r.number = nextRevision(record.Topologies)
		r.news[meta.TopologyPrefix+fingerprint] = r.number
	}
	for _, name := range names(r.stores, record.Stores) {
		r.reviewStore(name)
	}
	for _, name := range names(r.repartitions, record.Repartitions) {
		if err := r.reviewRepartition(ctx, name); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func names(sets ...map[string]meta.Part) (all []string) {
	for _, parts := range sets {
		all = slices.AppendSeq(all, maps.Keys(parts))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func deployed(recorded map[string]meta.Part, name string) bool {
	part, known := recorded[name]
	return known && !part.Retired
}

func allDeployed(parts, recorded map[string]meta.Part) bool {
	return !slices.ContainsFunc(names(parts), func(name string) bool { return !deployed(recorded, name) })
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// predates reports whether the topology lacks a part only because it is older. Such
// a part stays on record, for its own instances may be running still, or come back.
func (r *review) predates(part meta.Part) bool { return r.rollback && r.number < part.Since }

func (r *review) retire(key string, part meta.Part) {
	part.Retired = true
	r.news[key] = part
}

func (c *Catalog) changelog(store string) string {
	return topology.StoreTopic(c.Layout.App, &topology.Store{Name: store})
}

func (c *Catalog) repartitionTopic(name string) string {
	return topology.RepartitionTopic(c.Layout.App, &topology.Repartition{Name: name})
}

// retired reports whether an internal topic was last used by a part that was given up.
func (c *Catalog) retired(record *meta.Meta, topic string) bool {
	for name, part := range record.Stores {
		if c.changelog(name) == topic {
			return part.Retired || !part.Logged
		}
	}
	for name, part := range record.Repartitions {
		if c.repartitionTopic(name) == topic {
			return part.Retired
		}
	}
	return false
}

func (r *review) reviewStore(name string) {
	key, changelog := meta.StorePrefix+name, r.catalog.changelog(name)
	old := r.record.Stores[name]
	now, wanted := r.stores[name]
	if !wanted {
		r.reviewRemoval(name, old)
		return
	}
	now.Since = r.number
	switch {
	case deployed(r.record.Stores, name):
		now.Since = old.Since
		r.compareStore(name, old, now)
	case old.Retired && r.catalog.Topics[changelog].Partitions > 0:
		r.unsafe(returned, name, "store %q was removed and is back, so it would start from the stale rows of %q, "+
			"unless that topic is deleted first", name, changelog)
		r.compareStore(name, old, now)
	default:
		r.safe(added, name, "store %q is new, and knows nothing of input that is already committed", name)
	}
	if !reflect.DeepEqual(old, now) {
		r.news[key] = now
	}
}

func (r *review) reviewRemoval(name string, old meta.Part) {
	key := meta.StorePrefix + name
	switch {
	case old.Retired:
	case r.predates(old) && !r.accepts(removed, name):
		r.safe(removed, name,
			"this is a rollback to before store %q, which keeps its rows and misses the input that is processed without it", name)
	case !old.Logged:
		r.safe(removed, name, "store %q is gone, and had no changelog", name)
		r.news[key] = nil
	default:
		r.unsafe(removed, name, "store %q is gone%s, so its state in %q would be orphaned",
			name, r.renameHint(old), r.catalog.changelog(name))
		r.retire(key, old)
	}
}

func (r *review) renameHint(old meta.Part) string {
	for _, name := range names(r.stores) {
		if now := r.stores[name]; !deployed(r.record.Stores, name) && now.Kind == old.Kind &&
			now.Keys == old.Keys && now.Values == old.Values {
			return fmt.Sprintf(" (or renamed to %q, which starts empty)", name)
		}
	}
	return ""
}

func (r *review) compareStore(name string, old, now meta.Part) {
	if old.Kind != now.Kind {
		r.unsafe(kindChanged, name, "store %q was a %s store and is now a %s store, so its rows would be misread", name, old.Kind, now.Kind)
	} else if old.Shape != now.Shape {
		r.unsafe(windowChanged, name, "store %q had %s and now has %s, so its rows would be misread",
			name, cmp.Or(old.Shape, "no window"), cmp.Or(now.Shape, "no window"))
	}
	if old.Keys != now.Keys {
		r.unsafe(keyChanged, name, "the keys of store %q were %s and are now %s, so its rows would not be found", name, old.Keys, now.Keys)
	}
	if old.Values != now.Values {
		r.unsafe(valueChanged, name, "the values of store %q were %s and are now %s, so its rows would be misread",
			name, old.Values, now.Values)
	}
	switch {
	case slices.Equal(old.Inputs, now.Inputs):
	case overlap(old.Inputs, now.Inputs):
		r.safe(inputChanged, name, "store %q was fed by %q and is now fed by %q", name, old.Inputs, now.Inputs)
	default:
		r.unsafe(inputChanged, name, "store %q was fed by %q and is now fed by %q, whose keys may differ or reach other tasks",
			name, old.Inputs, now.Inputs)
	}
	switch {
	case old.Logged && !now.Logged:
		r.unsafe(changelogChanged, name, "store %q no longer has a changelog, so its state in %q would be orphaned",
			name, r.catalog.changelog(name))
	case !old.Logged && now.Logged:
		r.unsafe(changelogChanged, name, "store %q has gained a changelog, which lacks the rows that instances hold now", name)
	case !now.Logged && old.Tasks != now.Tasks: // With a changelog, checkSizes refuses this outright.
		r.unsafe(partitionsChanged, name, "store %q had %d partitions and now has %d, so keys would reach tasks that lack their state",
			name, old.Tasks, now.Tasks)
	}
}

func (r *review) reviewRepartition(ctx context.Context, name string) error {
	old := r.record.Repartitions[name]
	now, wanted := r.repartitions[name]
	if !wanted {
		return r.reviewDrop(ctx, name, old)
	}
	now.Since = old.Since
	if !deployed(r.record.Repartitions, name) {
		now.Since = r.number
		if err := r.reviewArrival(ctx, name, old); err != nil {
			return err
		}
	}
	if !reflect.DeepEqual(old, now) {
		r.news[meta.RepartitionPrefix+name] = now
	}
	return nil
}

func (r *review) reviewArrival(ctx context.Context, name string, old meta.Part) error {
	topic := r.catalog.repartitionTopic(name)
	if old.Retired {
		// An older instance may have retired it while newer ones were yet to join.
		described, err := group.Describe(ctx, r.cluster, r.catalog.Layout.App)
		if err != nil || described.Reads(topic) {
			return err
		}
		if place, err := FirstUnread(ctx, r.cluster, r.catalog.Layout.App, topic); err != nil || place != "" {
			r.unsafe(returned, name, "repartition topic %q was dropped and is back, so its old records from %s would be processed, "+
				"unless it is deleted first", topic, place)
			return err
		}
	}
	if r.repartitions[name].Kind == meta.SinkKind {
		r.safe(added, name, "the sink behind topic %q is new, and gets nothing of input that is already committed", topic)
		return nil
	}
	r.safe(added, name, "repartition topic %q is new", topic)
	return nil
}

func (r *review) reviewDrop(ctx context.Context, name string, old meta.Part) error {
	key, topic := meta.RepartitionPrefix+name, r.catalog.repartitionTopic(name)
	if old.Retired {
		return nil
	}
	if r.accepts(dropped, name) { // The right to look at the topic may be gone too.
		r.unsafe(dropped, name, "repartition topic %q is dropped, with any unread records", topic)
		r.retire(key, old)
		return nil
	}
	if r.predates(old) && !overlap(old.Feeds, effects(r.catalog.Layout.Plan, func(*topology.Node) bool { return true })) {
		r.safe(dropped, name,
			"this is a rollback to before repartition topic %q, which feeds nothing that remains, and keeps its unread records", topic)
		return nil
	}
	described, err := group.Describe(ctx, r.cluster, r.catalog.Layout.App)
	if err != nil {
		return err
	}
	if described.Reads(topic) || described.Unsettled() {
		if r.predates(old) {
			r.safe(dropped, name, "this is a rollback to before repartition topic %q: "+
				"records that the last newer instance leaves in it are not processed, and stop the next start", topic)
		} else {
			r.unsafe(dropped, name, "repartition topic %q is dropped while instances may be using it, "+
				"so records could be left unread, unless they drain it and stop first", topic)
		}
		return nil
	}
	place, err := FirstUnread(ctx, r.cluster, r.catalog.Layout.App, topic)
	if place != "" {
		r.unsafe(dropped, name, "repartition topic %q is dropped with unread records from %s, "+
			"which would be lost, unless the deployed topology drains it first", topic, place)
	} else {
		r.safe(dropped, name, "repartition topic %q is dropped, and has been read to its end", topic)
		r.retire(key, old)
	}
	return err
}

var errFound = errors.New("found")

const unreadBudget = 1 << 20

// FirstUnread says where a repartition topic has a record that the group has yet to
// commit, or is empty. Offsets alone cannot tell, as watermark records and transaction markers take up some.
func FirstUnread(ctx context.Context, c *cluster.Cluster, app, name string) (place string, err error) {
	found, err := c.Topics(ctx, []string{name})
	if err != nil {
		return "", err
	}
	partitions := cluster.Partitions(found[name])
	committed, err := c.Committed(ctx, app, partitions, true)
	if err != nil {
		return "", err
	}
	starts, err := c.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return "", err
	}
	ends, err := c.Offsets(ctx, cluster.End, partitions)
	if err != nil {
		return "", err
	}
	fetcher := fetch.New(c, unreadBudget)
	defer fetcher.Close()
	for _, tp := range partitions {
		err := fetcher.Read(ctx, found[name], tp.Partition, max(committed[tp].At, starts[tp]), ends[tp], func(rec *record.Raw) error {
			if watermark.IsRecord(rec) {
				return nil
			}
			place = fmt.Sprintf("partition %d offset %d", tp.Partition, rec.Offset)
			return errFound
		})
		if errors.Is(err, errFound) {
			return place, nil
		} else if err != nil {
			return "", fmt.Errorf("look for unread records in %s: %w", tp, err)
		}
	}
	return "", nil
}
