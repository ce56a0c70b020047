package takeover

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

const (
	rebuild     = "reset the application to rebuild it from the input"
	startsEmpty = "the store starts empty"
)

// shared reports whether Java's changelog of a store has all that Millrace needs.
func shared(store *topology.Store) bool { return store.Takeover == topology.TakeoverChangelog }

func (p *planner) changelog(store string) string {
	return topology.StoreTopic(p.app.ID, &topology.Store{Name: store})
}

func (p *planner) planStores(ctx context.Context) error {
	if err := p.checkMapping(); err != nil {
		return err
	}
	for _, g := range p.catalog.Layout.Subtopologies {
		for _, store := range g.Stores {
			if g.Global {
				continue
			}
			planned := Store{Name: store.Name, Changelog: topology.Changelog(p.app.ID, store)}
			if err := p.planStore(ctx, store, p.catalog.Layout.TaskCount(g), &planned); err != nil {
				return fmt.Errorf("store %q: %w", store.Name, err)
			}
			p.Stores = append(p.Stores, planned)
		}
	}
	return nil
}

func (p *planner) checkMapping() error {
	stores := map[string]*topology.Store{}
	for _, g := range p.catalog.Layout.Subtopologies {
		for _, store := range g.Stores {
			stores[store.Name] = store
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(p.options.Stores)) {
		switch store, javaName := stores[name], p.options.Stores[name]; {
		case store == nil:
			errs = append(errs, fmt.Errorf("the topology has no store %q to map: use one of %q", name, slices.Sorted(maps.Keys(stores))))
		case store.Unlogged || !shared(store):
			errs = append(errs,
				fmt.Errorf("store %q cannot be mapped: only key-value, window and session stores with changelogs are taken over", name))
		case p.topics[p.changelog(javaName)].Partitions == 0 || slices.Contains(p.copied, javaName):
			errs = append(errs, fmt.Errorf("store %q is mapped to %q, but Java has no changelog %q: "+
				"give the name as Topology.describe prints it", name, javaName, p.changelog(javaName)))
		case stores[javaName] != nil && !stores[javaName].Unlogged && !shared(stores[javaName]):
			errs = append(errs, fmt.Errorf("store %q is mapped to %q, but the topology's own store %[2]q would delete that changelog: "+
				"give that store another name", name, javaName))
		case javaName != name && p.topics[p.changelog(name)].Partitions > 0 && !slices.Contains(p.copied, name):
			errs = append(errs, fmt.Errorf("store %q is mapped to %q, but the copy would replace topic %q, which exists: "+
				"give the store another name", name, javaName, p.changelog(name)))
		}
	}
	return errors.Join(errs...)
}

func (p *planner) planStore(ctx context.Context, store *topology.Store, tasks int32, planned *Store) error {
	javaName, mapped := p.options.Stores[store.Name]
	if !mapped {
		javaName = store.Name
	}
	source := p.topics[p.changelog(javaName)]
	if slices.Contains(p.copied, javaName) {
		source = cluster.Topic{}
	}
	var err error
	switch {
	case store.Unlogged || source.Partitions == 0:
		// Java keeps many tables with no changelog. A buffer that it lacks was simply empty.
		if store.Takeover != topology.TakeoverWhenDrained {
			p.obstruct("missing", store.Name, startsEmpty,
				"no changelog of Java's holds this store's rows: map it to Java's name for it, or %s", rebuild)
		}
	case !shared(store):
		err = p.checkNoRows(ctx, source, javaName, "its changelog is deleted, and "+startsEmpty)
	case source.Partitions != tasks:
		p.obstruct("partitions", store.Name, "", "Java's changelog %q has %d partitions and the topology has %d tasks, so keys would "+
			"reach tasks that lack their state: give the step the same Partitions, or %s", source.Name, source.Partitions, tasks, rebuild)
	case !store.Windowed():
		planned.From = source.Name
		p.checkKeyValue(store, source)
	default:
		planned.From = source.Name
		planned.Finals, err = p.planWindows(ctx, store, javaName, source)
	}
	if planned.From != planned.Changelog && p.topics[planned.Changelog].Partitions > 0 {
		p.Replace = append(p.Replace, planned.Changelog)
	}
	if planned.From != "" && planned.From != planned.Changelog && !slices.Contains(p.copied, store.Name) {
		p.copied = append(p.copied, store.Name)
	}
	return err
}

// versionedLag is the least min.compaction.lag.ms that Java gives a versioned store's changelog.
const versionedLag = 24 * 60 * 60 * 1000

// checkKeyValue goes by the topic's settings, as any bytes would pass for a key.
func (p *planner) checkKeyValue(store *topology.Store, source cluster.Topic) {
	const ifWaived = "its records are taken as they are"
	switch configs := p.configs[source.Name]; {
	case strings.Contains(configs["cleanup.policy"], "delete"):
		p.obstruct("kind", store.Name, ifWaived, "this is a key-value store, but %q has the cleanup.policy of a window, "+
			"session or join store: correct the mapping or the topology", source.Name)
	case configs.Int("min.compaction.lag.ms", 0) >= versionedLag:
		p.obstruct("kind", store.Name, ifWaived,
			"%q has the min.compaction.lag.ms of a versioned store, whose last write need not be its latest row: %s", source.Name, rebuild)
	}
}

// planLeftovers looks at Java's internal topics for work that would be lost.
func (p *planner) planLeftovers(ctx context.Context) error {
	groups, err := p.groups(ctx)
	if err != nil {
		return err
	}
	inputs, outputs := p.catalog.Layout.UserTopics()
	for _, name := range slices.Sorted(maps.Keys(p.topics)) {
		rest, under := strings.CutPrefix(name, p.app.ID+"-")
		store, isChangelog := strings.CutSuffix(rest, "-changelog")
		used := p.catalog.Layout.IsInternal(name)
		if !under || !isChangelog && !isRepartition(rest) || slices.Contains(inputs, name) || slices.Contains(outputs, name) {
			continue
		}
		if !used {
			p.Left = append(p.Left, name)
		}
		// The topics of application "shop-eu" start with "shop-" too, but "shop-eu-changelog" is none of them.
		stem := name[:strings.LastIndex(name, "-")]
		neighbours := slices.ContainsFunc(groups.Groups(), func(other string) bool {
			return len(other) > len(p.app.ID) && strings.HasPrefix(stem, other+"-")
		})
		switch {
		case neighbours && !used && !p.hasOffsets(name):
		case !isChangelog:
			err = p.checkDrained(ctx, name)
		case !used && !slices.Contains(p.copied, store) && !slices.ContainsFunc(p.Stores, func(s Store) bool { return s.From == name }):
			err = p.checkNoRows(ctx, p.topics[name], store, "the application goes on without them")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isRepartition(name string) bool {
	return strings.HasSuffix(name, "-repartition") ||
		strings.HasSuffix(name, "-topic") && strings.Contains(strings.ToLower(name), "-subscription-")
}

func (p *planner) hasOffsets(topic string) bool {
	return slices.ContainsFunc(cluster.Partitions(p.topics[topic]), func(tp record.TopicPartition) bool { _, ok := p.found[tp]; return ok })
}

func (p *planner) checkDrained(ctx context.Context, topic string) error {
	place, err := provision.FirstUnread(ctx, p.cluster, p.app.ID, topic)
	p.moved()
	if place != "" {
		p.obstruct("undrained", topic, "they are never processed",
			"Java has not processed this topic's records from %s: stop the input, and run Java until its group has no lag", place)
	}
	return err
}

// liveKeys bounds the memory of the search for a row. A store that has had more at once counts as having some.
const liveKeys = 1 << 20

var errCrowded = errors.New("too many keys")

// checkNoRows refuses a changelog that nothing takes over, unless all its keys have been deleted.
func (p *planner) checkNoRows(ctx context.Context, topic cluster.Topic, javaName, ifWaived string) error {
	seed := maphash.MakeSeed()
	for _, tp := range cluster.Partitions(topic) {
		live := map[uint64]struct{}{}
		_, err := p.scan(ctx, topic, tp.Partition, func(r *record.Raw) error {
			hash := maphash.Bytes(seed, r.Key)
			if r.Value == nil {
				delete(live, hash)
				return nil
			}
			live[hash] = struct{}{}
			if len(live) > liveKeys {
				return errCrowded
			}
			return nil
		})
		if err != nil && !errors.Is(err, errCrowded) {
			return err
		}
		if len(live) > 0 {
			what, remedy := describe(javaName)
			p.obstruct("rows", javaName, ifWaived, "%s holds %s: %s", tp, what, remedy)
			return nil
		}
	}
	return nil
}

// describe tells what a store is from the names that Java gives.
func describe(javaName string) (what, remedy string) {
	name := strings.ToLower(javaName)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	switch {
	case has("subscription-store", "subscription-state-store"):
		return "the subscriptions of a foreign-key join, which cannot be taken over", rebuild
	case has("-join-store", "kstream-jointhis", "kstream-joinother", "kstream-outer") || strings.HasSuffix(javaName, "-Buffer"):
		return "the pending records of a join, which cannot be taken over", rebuild + ", from a time before the join's window"
	case has("ktable-suppress"):
		return "suppressed results, which cannot be taken over", "run Java until it has emitted them, or " + rebuild
	default:
		return "rows that no store takes over", "if it is a key-value, window or session store, map one to it; " +
			"if it is a suppress buffer, run Java until that is empty; otherwise " + rebuild
	}
}

// scan visits all of a partition's committed records, and returns its first offset.
func (s *session) scan(ctx context.Context, topic cluster.Topic, partition int32, visit func(*record.Raw) error) (start int64, err error) {
	tp := record.TopicPartition{Topic: topic.Name, Partition: partition}
	starts, err := s.cluster.Offsets(ctx, cluster.Start, []record.TopicPartition{tp})
	if err != nil {
		return 0, err
	}
	ends, err := s.cluster.Offsets(ctx, cluster.End, []record.TopicPartition{tp})
	s.moved()
	if err != nil {
		return 0, err
	}
	err = s.fetcher.Read(ctx, topic, partition, starts[tp], ends[tp], func(r *record.Raw) error {
		s.moved()
		return visit(r)
	})
	if err != nil {
		err = fmt.Errorf("read %s: %w", tp, err)
	}
	return starts[tp], err
}
