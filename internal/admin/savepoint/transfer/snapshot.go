package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// snapshot is where an application stands at one moment.
type snapshot struct {
	app       string
	record    *meta.Meta
	committed map[record.TopicPartition]cluster.Committed
	topics    map[string]cluster.Topic
	// These go by the names of the stores and steps.
	changelogs, repartitions map[string]cluster.Topic
	// spans holds what is to be saved of each partition.
	spans map[record.TopicPartition]span
	// lastRedrive is read before the offsets, so it never names a redrive that began after them.
	lastRedrive string
}

// takeSnapshot is for a stopped application. It reads stable offsets before the topics' ends, which
// then include all that those offsets have committed.
func takeSnapshot(ctx context.Context, c *cluster.Cluster, app string) (*snapshot, error) {
	s, err := survey(ctx, c, app)
	if err != nil {
		return nil, err
	}
	s.committed, err = readOffsets(ctx, c, app)
	if err != nil {
		return nil, err
	}
	partitions := slices.Concat(partitionsOf(s.changelogs), partitionsOf(s.repartitions))
	starts, err := c.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := c.Offsets(ctx, cluster.End, partitions)
	if err != nil {
		return nil, err
	}
	return s, s.findSpans(ctx, c, starts, ends)
}

func partitionsOf(topics map[string]cluster.Topic) []record.TopicPartition {
	return cluster.Partitions(slices.Collect(maps.Values(topics))...)
}

// survey returns a snapshot that has the application's record and topics, and no offsets yet.
func survey(ctx context.Context, c *cluster.Cluster, app string) (s *snapshot, err error) {
	s = &snapshot{
		app:          app,
		changelogs:   map[string]cluster.Topic{},
		repartitions: map[string]cluster.Topic{},
		spans:        map[record.TopicPartition]span{},
	}
	s.record, err = readRecord(ctx, c, app)
	if err != nil {
		return nil, err
	}
	if s.record.Operation != "" {
		return nil, fmt.Errorf("a %s of application %q has begun and not ended, so its state is not whole: "+
			"let it finish, or run it again", s.record.Operation, app)
	}
	if s.record.Application == "" {
		return nil, fmt.Errorf("application %q has never run on this cluster, so there is nothing to save: check the id and the brokers",
			app)
	}
	s.topics, err = c.Topics(ctx, nil)
	if err != nil {
		return nil, err
	}
	control, err := meta.ReadControl(ctx, c, s.topics[topology.MetaTopic(app)])
	if err != nil {
		return nil, err
	}
	s.lastRedrive = control.LastRedrive()
	var errs []error
	for name, part := range s.record.Stores {
		if part.Logged && !part.Retired {
			s.changelogs[name], err = s.ownTopic(c, topology.StoreTopic(app, &topology.Store{Name: name}))
			errs = append(errs, err)
		}
	}
	for name, part := range s.record.Repartitions {
		if !part.Retired {
			s.repartitions[name], err = s.ownTopic(c, topology.RepartitionTopic(app, &topology.Repartition{Name: name}))
			errs = append(errs, err)
		}
	}
	return s, errors.Join(errs...)
}

func readRecord(ctx context.Context, c *cluster.Cluster, app string) (*meta.Meta, error) {
	found, err := c.Topics(ctx, []string{topology.MetaTopic(app)})
	if err != nil {
		return nil, err
	}
	return meta.Read(ctx, c, found[topology.MetaTopic(app)])
}

// readOffsets returns all the group's stable offsets. A listing leaves out a partition whose first commit
// is still being settled, so it also asks for those that the group is known to read.
func readOffsets(ctx context.Context, c *cluster.Cluster, app string, known ...record.TopicPartition) (provision.Offsets, error) {
	var listed kadm.OffsetResponses
	err := c.Retry(ctx, fmt.Sprintf("list the offsets of group %q", app), func() (err error) {
		listed, err = c.Admin.FetchOffsets(ctx, app)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return cmp.Or(err, listed.Error())
	})
	if err != nil {
		return nil, err
	}
	partitions := slices.Clone(known)
	listed.Each(func(o kadm.OffsetResponse) {
		partitions = append(partitions, record.TopicPartition{Topic: o.Topic, Partition: o.Partition})
	})
	slices.SortFunc(partitions, func(a, b record.TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	partitions = slices.Compact(partitions)
	committed, err := c.Committed(ctx, app, partitions, true)
	maps.DeleteFunc(committed, func(_ record.TopicPartition, offset cluster.Committed) bool { return offset.At < 0 })
	return committed, err
}

func (s *snapshot) ownTopic(c *cluster.Cluster, name string) (cluster.Topic, error) {
	topic, exists := s.topics[name]
	if last := s.record.Topics[name]; !exists || last.Cluster == c.ID && last.ID != topic.ID.String() {
		return topic, fmt.Errorf("internal topic %q has been deleted, or is closed to this user, so a savepoint would lack its records: "+
			"restore an earlier one, or reset the application", name)
	}
	return topic, nil
}

// changelogEnds returns how far the offsets say that each changelog has been written, or zero where they do not say.
func (s *snapshot) changelogEnds(clusterID string) map[record.TopicPartition]int64 {
	written := map[int32]offsetmeta.Numbers{}
	for tp, offset := range s.committed {
		numbers := written[tp.Partition]
		numbers.Merge(offset.Metadata)
		written[tp.Partition] = numbers
	}
	ends := map[record.TopicPartition]int64{}
	for store, changelog := range s.changelogs {
		for _, tp := range cluster.Partitions(changelog) {
			ends[tp] = written[tp.Partition].Value(offsetmeta.ChangelogEntry(clusterID, store, changelog.ID))
		}
	}
	return ends
}

// findSpans checks the offsets against the range that can be read of each internal partition.
func (s *snapshot) findSpans(ctx context.Context, c *cluster.Cluster, starts, ends map[record.TopicPartition]int64) error {
	repartitions, written := partitionsOf(s.repartitions), s.changelogEnds(c.ID)
	for _, tp := range partitionsOf(s.changelogs) {
		if reached := written[tp]; reached >= offsetmeta.LostEnd {
			return provision.LostChangelog(tp)
		} else if ends[tp] < reached {
			return fmt.Errorf("%s ends at offset %d, and the group's last commit reached %d: bring back the broker that has the rest",
				tp, ends[tp], reached)
		}
		s.spans[tp] = span{starts[tp], ends[tp]}
	}
	read := provision.Offsets{}
	for _, tp := range repartitions {
		read[tp] = s.committed[tp]
	}
	truncations, err := c.Truncations(ctx, provision.Positions(read))
	if err != nil {
		return err
	}
	for _, tp := range repartitions {
		offset, started := s.committed[tp]
		if at, truncated := truncations[tp]; truncated {
			return fmt.Errorf("group %q is at offset %d of %s, which has been truncated to %d, so records have been lost: "+
				"restore an earlier savepoint, or reset the application", s.app, offset.At, tp, at)
		}
		if started && (offset.At < starts[tp] || offset.At > ends[tp]) {
			return fmt.Errorf("group %q is at offset %d of %s, which holds %d to %d, so records have been lost: "+
				"restore an earlier savepoint, or reset the application", s.app, offset.At, tp, starts[tp], ends[tp])
		}
		s.spans[tp] = span{max(offset.At, starts[tp]), ends[tp]}
	}
	return nil
}

var errChanged = errors.New("the application ran or was reset while it was being saved, so no savepoint was made: " +
	"keep it stopped, and try again")

// checkCurrent stands in for a lock, which a crash would leave behind. No state
// changes without a member in the group, other offsets or another epoch.
func (s *snapshot) checkCurrent(ctx context.Context, c *cluster.Cluster) error {
	if err := operation.CheckStopped(ctx, c, s.app); err != nil {
		return err
	}
	record, err := readRecord(ctx, c, s.app)
	if err != nil {
		return err
	}
	committed, err := readOffsets(ctx, c, s.app)
	if err == nil && (record.Epoch != s.record.Epoch || record.Operation != "" || !maps.Equal(committed, s.committed)) {
		return errChanged
	}
	return err
}

func (s *snapshot) positions(topic string) (positions []savepoint.Position) {
	// An edit finds a store's numbers by name. Those of other owners stay packed, for a restore's topology to name.
	owners := slices.Concat(slices.Collect(maps.Keys(s.record.Stores)), slices.Collect(maps.Keys(s.record.Repartitions)))
	for _, tp := range cluster.Partitions(s.topics[topic]) {
		if offset, started := s.committed[tp]; started {
			time, numbers := offsetmeta.Decode(offset.Metadata)
			position := savepoint.Position{
				Partition: tp.Partition, Offset: offset.At, LeaderEpoch: offset.LeaderEpoch,
				Time: time, Numbers: offsetmeta.Unpack(numbers.Entries(), owners),
			}
			// A restore makes every place in a topic void.
			maps.DeleteFunc(position.Numbers, func(name string, _ int64) bool { return offsetmeta.IsShellEntry(name) })
			positions = append(positions, position)
		}
	}
	return positions
}

func (s *snapshot) redrives() meta.RedriveMark {
	mark := meta.RedriveMark{Last: s.lastRedrive}
	for _, offset := range s.committed {
		mark.Positions += redrive.ReadPosition(offset.Metadata).At
	}
	return mark
}

func (s *snapshot) inputs() (inputs []savepoint.Input) {
	names := map[string]bool{}
	for tp := range s.committed {
		if _, internal := s.record.Topics[tp.Topic]; !internal && s.topics[tp.Topic].Partitions > 0 {
			names[tp.Topic] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		inputs = append(inputs, savepoint.Input{
			Topic:      name,
			ID:         s.topics[name].ID.String(),
			Partitions: s.topics[name].Partitions,
			Positions:  s.positions(name),
		})
	}
	return inputs
}
