package operator

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/millrace/millrace/internal/base/copartition"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/spelling"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// A producer places a key by its own bytes for it, such as {"id": 1}, which need not be ours.
// Stores hold our bytes, so equal keys meet if they reach one task. This file makes it an
// error when they may not.

// guardKeys returns the context for decoding a source's keys, and a check for each of them, or nil.
// Keys that must meet those of a repartition topic have one right partition, which the check
// computes. Keys that meet only other producers' need only be written alike, which a watch sees to.
func guardKeys(
	ctx context.Context, s *task.Step, keys *record.Type, topic *TopicSpec, from record.TopicPartition,
) (context.Context, *placeCheck) {
	set, count := copartition.From(ctx), s.Layout().Partitions(from.Topic)
	if set == nil || count <= 1 || s.Node.Source.Repartition != nil || topic.ByRecord != nil || record.HasOneSpelling(topic.Keys) {
		return ctx, nil
	}
	for _, r := range s.Layout().Repartitions {
		name, source := topology.RepartitionTopic(s.Layout().App, r), r.Reader.Source
		inSet := slices.Contains(set.Topics, copartition.Topic{Name: name, Internal: true})
		if inSet && !source.CustomPartitioned && keys.Accepts(source.KeySerde) {
			return ctx, &placeCheck{
				ours:    TopicSpec{Name: name, Keys: source.KeySerde},
				keys:    keys.Serde(source.KeySerde),
				context: serde.Context{Topic: name, Internal: true, IsKey: true}.WithContext(ctx),
				actual:  from.Partition,
				count:   count,
				seed:    maphash.MakeSeed(),
			}
		}
	}
	type watchOf struct{ set string }
	return spelling.With(ctx, task.Shared(s, watchOf{set.Name}, spelling.NewWatch)), nil
}

// placeCheck holds the keys of one input partition to the partition that a repartition topic
// gives them. Only the goroutine that runs the task uses it.
type placeCheck struct {
	ours          TopicSpec
	keys          *record.Serde
	context       serde.Context
	actual, count int32
	buf           []byte
	// passed holds the hashes of recent keys that have passed, which spares encoding them again.
	passed [1024]uint64
	seed   maphash.Seed
}

func (c *placeCheck) check(r *record.Ref, theirs []byte) (err error) {
	hash := maphash.Bytes(c.seed, theirs)
	slot := &c.passed[hash%uint64(len(c.passed))]
	if *slot == hash {
		return nil
	}
	c.buf, err = c.keys.Encode(&c.context, c.buf[:0], r.Key)
	if err != nil {
		return fmt.Errorf("encode the key for topic %q: %w", c.ours.Name, err)
	}
	if !bytes.Equal(c.buf, theirs) {
		right, _ := c.ours.Place(r, c.buf, c.count, record.Partition) // Only a user's partitioner can fail.
		if right != c.actual {
			return fmt.Errorf("its key is written as %.100q, but topic %q has the same key as %.100q, in partition %d, "+
				"so the two would miss each other: %s", theirs, c.ours.Name, c.buf, right, spelling.Remedy)
		}
	}
	*slot = hash
	return nil
}
