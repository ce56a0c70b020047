// Package testutil tests topologies without a Kafka cluster.
//
// A [Driver] runs the production task code in memory, on the test's goroutine and
// with a clock that the test moves. A [Broker] speaks Kafka's protocol inside the
// process, for tests and demos of a whole application. A [Sandbox] writes such an
// application's input and reads its results, on that broker or on a real cluster.
package testutil

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/driver"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// TB is the part of testing.TB that this package uses.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// noTest is the TB of a driver that runs outside a test.
type noTest struct{}

func (noTest) Helper()                           {}
func (noTest) Cleanup(func())                    {}
func (noTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// Driver runs a topology in memory. Each call returns once all the work that it
// causes is done, so a test never waits. A failure of the topology fails the
// test, except in [Driver.TryPipeRecords]. It is not safe for concurrent use.
type Driver struct {
	t    TB
	core *driver.Driver
	// read holds how many of each partition's records have been returned.
	read map[record.TopicPartition]int64
	// inputs holds, by name, the description of each topic that was last sent to.
	inputs map[string]*input
}

// NewDriver starts a topology, and stops it when the test ends. By default every
// topic has one partition, and each record is committed by itself, so every
// update of a table is seen.
//
// Outside a test, t may be nil. A failure is then a panic, and the caller must call [Driver.Close].
func NewDriver(t TB, topo *streams.Topology, options ...DriverOption) *Driver {
	if t == nil {
		t = noTest{}
	}
	t.Helper()
	d := &Driver{t: t, read: map[record.TopicPartition]int64{}, inputs: map[string]*input{}}
	d.check((*topology.Handle)(topo).Check())
	config, err := driverConfig(options)
	d.check(err)
	d.core, err = driver.New((*topology.Handle)(topo).Plan(), config)
	d.check(err)
	t.Cleanup(d.Close)
	return d
}

func (d *Driver) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatalf("%v", err)
	}
}

// Close stops the topology before the test ends.
func (d *Driver) Close() { d.check(d.core.Close()) }

// Pipe sends a record, dated by the driver's clock, and processes it.
func (d *Driver) Pipe[K, V any](topic streams.Topic[K, V], key K, value V) {
	d.t.Helper()
	d.PipeRecords(topic, streams.Record[K, V]{Key: key, Value: value})
}

// PipeAt sends a record with a timestamp, and processes it.
func (d *Driver) PipeAt[K, V any](topic streams.Topic[K, V], key K, value V, at time.Time) {
	d.t.Helper()
	d.PipeRecords(topic, streams.Record[K, V]{Key: key, Value: value, Time: at})
}

// PipeRecords sends whole records, and then processes them. Those with no time
// are dated by the driver's clock. To send bad bytes, describe the topic again
// with serde.Bytes.
func (d *Driver) PipeRecords[K, V any](topic streams.Topic[K, V], records ...streams.Record[K, V]) {
	d.t.Helper()
	d.check(d.TryPipeRecords(topic, records...))
}

// TryPipeRecords is like [Driver.PipeRecords], but returns the error that would stop the
// application. After one, the driver works again only after [Driver.Restart].
func (d *Driver) TryPipeRecords[K, V any](topic streams.Topic[K, V], records ...streams.Record[K, V]) error {
	d.t.Helper()
	d.Queue(topic, records...)
	return d.core.Run()
}

// Queue sends records and leaves them waiting, as a backlog, for the next call
// that processes. Queue on several topics to test how they merge.
func (d *Driver) Queue[K, V any](topic streams.Topic[K, V], records ...streams.Record[K, V]) {
	d.t.Helper()
	spec := operator.SpecOf(operator.Topic[K, V](topic))
	in := d.inputs[spec.Name]
	if in == nil || in.topic != spec {
		in = &input{topic: spec, codec: operator.CodecOf(operator.Topic[K, V](topic), d.serdeContext(spec.Name))}
		d.addInput(in)
	}
	for i := range records {
		r := &records[i]
		in.record = record.Ref{Key: &r.Key, Value: &r.Value, Headers: r.Headers, NullKey: r.NullKey, NullValue: r.NullValue}
		if err := d.queue(in, r.Time); err != nil {
			d.check(err)
		}
	}
}

// input is a topic that the test sends to, and the record being sent.
type input struct {
	topic  *operator.TopicSpec
	codec  *operator.TopicCodec
	record record.Ref
}

func (d *Driver) addInput(in *input) {
	d.t.Helper()
	d.check(in.topic.Check())
	layout, name := d.core.Layout(), in.topic.Name
	if !slices.ContainsFunc(layout.Subtopologies, func(g *topology.Subtopology) bool { return slices.Contains(layout.Topics(g), name) }) {
		d.t.Fatalf("the topology does not read topic %q: correct the name or, for a pattern, declare it with TopicPartitions", name)
	}
	d.inputs[name] = in
}

// queue dates an input's record, and appends it to its partition.
func (d *Driver) queue(in *input, at time.Time) error {
	if at.IsZero() {
		at = d.Now()
	}
	r := &in.record
	r.Time = at.UnixMilli()
	key, value, err := in.codec.Encode(r)
	if err != nil {
		return err
	}
	partition, err := in.topic.Place(r, key, d.core.Partitions(in.topic.Name), d.hash)
	if err != nil {
		return err
	}
	raw := record.Raw{Key: bytes.Clone(key), Value: bytes.Clone(value), Time: r.Time, Headers: record.CloneHeaders(r.Headers)}
	d.core.Append(in.topic.Name, partition, raw)
	return nil
}

func (d *Driver) serdeContext(topic string) serde.Context {
	internal := slices.ContainsFunc(d.core.Layout().Internal, func(t topology.InternalTopic) bool { return t.Name == topic })
	return serde.Context{Topic: topic, Internal: internal}
}

func (d *Driver) hash(key []byte, count int32) int32 {
	if key == nil {
		return 0
	}
	return record.Partition(key, count)
}

// Read returns the committed records of a topic that it has not yet returned, in
// the order in which they were written. Internal topics can be read too.
func (d *Driver) Read[K, V any](topic streams.Topic[K, V]) []streams.Record[K, V] {
	d.t.Helper()
	return read(d, topic, func(int32) bool { return true })
}

// ReadPartition is [Driver.Read] for one partition.
func (d *Driver) ReadPartition[K, V any](topic streams.Topic[K, V], partition int32) []streams.Record[K, V] {
	d.t.Helper()
	return read(d, topic, func(p int32) bool { return p == partition })
}

func read[K, V any](d *Driver, topic streams.Topic[K, V], wanted func(int32) bool) (records []streams.Record[K, V]) {
	d.t.Helper()
	spec := operator.SpecOf(operator.Topic[K, V](topic))
	codec := operator.CodecOf(operator.Topic[K, V](topic), d.serdeContext(spec.Name))
	ref := &record.Ref{Key: new(K), Value: new(V)}
	d.readInto(spec, codec, ref, wanted, func() {
		r := record.Deref[K, V](ref)
		records = append(records, streams.Record[K, V]{
			Key: r.Key, Value: r.Value, Time: time.UnixMilli(r.Time).UTC(), Headers: r.Headers, NullKey: r.NullKey, NullValue: r.NullValue,
		})
	})
	return records
}

// readInto decodes each unread record of the wanted partitions into r, and then calls visit.
func (d *Driver) readInto(topic *operator.TopicSpec, codec *operator.TopicCodec, r *record.Ref, wanted func(int32) bool, visit func()) {
	d.t.Helper()
	d.check(topic.Check())
	routed := slices.ContainsFunc(d.core.Layout().Nodes, func(n *topology.Node) bool { return n.Sink != nil && *n.Sink == topology.Sink{} })
	if d.core.Partitions(topic.Name) == 0 && !routed {
		d.t.Fatalf("the topology does not write topic %q: correct the name", topic.Name)
	}
	for _, written := range d.core.Written(topic.Name) {
		from := record.TopicPartition{Topic: topic.Name, Partition: written.Partition}
		if !wanted(written.Partition) || written.Offset < d.read[from] || watermark.IsRecord(&written.Raw) {
			continue
		}
		d.read[from] = written.Offset + 1
		if err := codec.Decode(&written.Raw, r); err != nil {
			d.check(fmt.Errorf("read %s offset %d: %w", from, written.Offset, err))
		}
		visit()
	}
}

// Now returns the driver's wall clock.
func (d *Driver) Now() time.Time { return d.core.Now() }

// Advance commits, moves the wall clock, and runs what was waiting for it:
// punctuation, idle timeouts and retries. With several partitions, a second is
// also what a partition with no input needs to stop holding back event time.
func (d *Driver) Advance(by time.Duration) {
	d.t.Helper()
	if by < 0 {
		d.t.Fatalf("Advance(%v): the clock cannot go back", by)
	}
	d.check(d.core.Advance(by))
}

// Commit processes what is queued and commits everything. Only [Driver.Queue] and
// [CommitEvery] leave it anything to do.
func (d *Driver) Commit() {
	d.t.Helper()
	d.check(d.core.Commit())
}

// Restart acts out the loss of a machine: it drops uncommitted work and all
// stores, rebuilds them from their changelogs, and resumes at the committed offsets.
func (d *Driver) Restart() {
	d.t.Helper()
	d.check(d.core.Restart())
}

// Counts returns what has been processed, dropped and held back.
func (d *Driver) Counts() streams.Counts { return d.core.Totals() }

// Dropped returns how many records all steps have dropped or dead-lettered for a
// reason, such as "null key". docs/reference/metrics.md lists the reasons.
func (d *Driver) Dropped(reason string) (total int64) {
	for _, drop := range d.Counts().Dropped {
		if drop.Reason == reason {
			total += drop.Count
		}
	}
	return total
}
