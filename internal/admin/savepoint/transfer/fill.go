package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/reset"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// latestInterval paces the checks that no later attempt has taken over.
const latestInterval = 2 * time.Second

// each visits a load's records, each partition's in order.
func (p *Plan) each(load *Load, visit func(from int32, r *record.Raw) error) error {
	if load.interleave {
		return p.eachByTime(load.Files, visit)
	}
	for _, file := range load.Files {
		if err := p.Saved.Each(file, func(r *record.Raw) error { return visit(file.Partition, r) }); err != nil {
			return err
		}
	}
	return nil
}

// eachByTime merges partitions as a task merges its inputs, which joins rely on.
func (p *Plan) eachByTime(files []savepoint.File, visit func(from int32, r *record.Raw) error) (err error) {
	readers, heads := make([]*savepoint.Reader, len(files)), make([]*record.Raw, len(files))
	for i, file := range files {
		readers[i], err = p.Saved.Read(file)
		if err != nil {
			return err
		}
		defer readers[i].Close()
		heads[i], err = readers[i].Next()
		if err != nil {
			return err
		}
	}
	for err == nil {
		next := -1
		for i, head := range heads {
			// A watermark record is dated by the wall clock, and must not hold its partition back.
			if head != nil && (next < 0 || watermark.IsRecord(head) || head.Time < heads[next].Time && !watermark.IsRecord(heads[next])) {
				next = i
			}
		}
		if next < 0 {
			break
		}
		err = visit(files[next].Partition, heads[next])
		if err == nil {
			heads[next], err = readers[next].Next()
		}
	}
	return err
}

// filler writes a savepoint's records to new topics.
type filler struct {
	*Plan
	cluster     *cluster.Cluster
	meter       *operation.Meter
	checkLatest func() error
	checkedAt   time.Time
	written     map[record.TopicPartition]int64
}

func (p *Plan) fill(
	ctx context.Context, c *cluster.Cluster, catalog *provision.Catalog, checkLatest func() error,
) (contents reset.Contents, err error) {
	f := &filler{
		Plan:        p,
		cluster:     c,
		meter:       p.request.meter(ctx),
		checkLatest: checkLatest,
		checkedAt:   time.Now(),
		written:     map[record.TopicPartition]int64{},
	}
	defer f.meter.Close()
	ctx = f.meter.Context
	configs, err := c.Configs(ctx, catalog.Names())
	if err != nil {
		return contents, err
	}
	var total int64
	for _, load := range p.Loads {
		total += load.Records()
	}
	f.meter.Begin("restore", total)
	for _, load := range p.Loads {
		if err := checkLatest(); err != nil {
			return contents, err
		}
		if err := f.write(load, configs[load.Topic]); err != nil {
			return contents, fmt.Errorf("fill topic %q: %w", load.Topic, err)
		}
	}
	if err := cmp.Or(f.checkEnds(catalog), f.meter.End()); err != nil {
		return contents, err
	}
	contents.Offsets = f.offsets(catalog)
	deploy, err := catalog.FirstDeploy(ctx, c)
	contents.Record = p.sinkOrigins(catalog)
	maps.Copy(contents.Record, deploy)
	contents.Record[meta.RestoredKey] = meta.Restored{Application: p.Saved.Application, Redrives: p.Saved.Redrives}
	return contents, err
}

func (f *filler) write(load *Load, configs cluster.Configs) error {
	if len(load.Files) == 0 {
		return nil
	}
	largest := slices.MaxFunc(load.Files, func(a, b savepoint.File) int { return cmp.Compare(a.Largest, b.Largest) }).Largest
	producer, err := f.cluster.NewBulkProducer(f.meter.Context, load.Topic, cluster.BulkOptions{
		Configs: configs, BufferBytes: f.request.MemoryBytes / 8, LargestRecord: largest,
	})
	if err != nil {
		return err
	}
	defer producer.Close()
	err = f.each(load, func(from int32, r *record.Raw) error {
		to, err := load.route(from, r)
		if err == nil && to != leftOut {
			f.written[record.TopicPartition{Topic: load.Topic, Partition: to}]++
			err = producer.Produce(to, r)
		}
		return cmp.Or(err, f.meter.Add(1), f.checkNowAndThen())
	})
	if err != nil {
		return cmp.Or(producer.Err(), err)
	}
	return producer.Flush()
}

func (f *filler) checkNowAndThen() error {
	if time.Since(f.checkedAt) < latestInterval {
		return nil
	}
	defer func() { f.checkedAt = time.Now() }()
	return f.checkLatest()
}

var errStray = errors.New("something else writes to it, such as an earlier restore: stop that")

// checkEnds proves that the topics hold what was written, once, and nothing else.
func (f *filler) checkEnds(catalog *provision.Catalog) error {
	var partitions []record.TopicPartition
	for _, topic := range catalog.Layout.Internal {
		partitions = append(partitions, cluster.Partitions(catalog.Topics[topic.Name])...)
	}
	ends, err := f.cluster.Offsets(f.meter.Context, cluster.End, partitions)
	for _, tp := range partitions {
		if err == nil && ends[tp] != f.written[tp] {
			err = fmt.Errorf("%s has %d records, and %d were written: %w", tp, ends[tp], f.written[tp], errStray)
		}
	}
	return err
}

func (f *filler) offsets(catalog *provision.Catalog) map[record.TopicPartition]cluster.Committed {
	offsets, at := map[record.TopicPartition]cluster.Committed{}, map[record.TopicPartition]int64{}
	for _, move := range f.Moves {
		at[record.TopicPartition{Topic: move.Topic, Partition: move.Partition}] = move.To
	}
	for _, g := range f.subtopologies {
		for partition, merged := range g.merged {
			for i, input := range catalog.Layout.Task(g.Subtopology, int32(partition)).Inputs {
				numbers := maps.Clone(offsetmeta.Pack(merged, g.Changelogs()))
				for _, def := range g.Stores {
					changelog := catalog.Topics[topology.Changelog(f.request.App.ID, def)]
					if end := f.written[record.TopicPartition{Topic: changelog.Name, Partition: input.Partition}]; i == 0 && end > 0 {
						numbers[offsetmeta.ChangelogEntry(f.cluster.ID, def.Name, changelog.ID)] = end
					}
				}
				offsets[input.TopicPartition] = cluster.Committed{
					At: at[input.TopicPartition], Metadata: offsetmeta.Encode(f.partitionTime(g, input), numbers),
				}
			}
		}
	}
	return offsets
}
