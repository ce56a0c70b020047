package driver

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
)

// Record is a committed record with its partition.
type Record struct {
	record.Raw
	Partition int32
}

// topic is a log that keeps everything.
type topic struct {
	task.Destination
	partitions [][]record.Raw
	// written holds every partition's records in the order of their commits.
	written []Record
}

func (t *topic) append(partition int32, r record.Raw) {
	r.Offset = int64(len(t.partitions[partition]))
	t.partitions[partition] = appendDoubling(t.partitions[partition], r)
	t.written = appendDoubling(t.written, Record{Raw: r, Partition: partition})
}

// appendDoubling is for slices that grow long. Append would grow them by a quarter, and copy far more.
func appendDoubling[T any](items []T, item T) []T {
	if len(items) == cap(items) {
		items = slices.Grow(items, len(items))
	}
	return append(items, item)
}

// topic returns a topic, which it makes if need be.
func (d *Driver) topic(name string) *topic {
	if d.topics[name] == nil {
		d.addTopic(name, d.config.Partitions)
	}
	return d.topics[name]
}

func (d *Driver) addTopic(name string, partitions int32) {
	to := task.Destination{Topic: name, Partitions: partitions, MaxRecordBytes: d.config.MaxRecordBytes}
	d.topics[name] = &topic{Destination: to, partitions: make([][]record.Raw, partitions)}
}

// Partitions returns a topic's size, or zero if nothing has named the topic.
func (d *Driver) Partitions(name string) int32 {
	if t := d.topics[name]; t != nil {
		return t.Partitions
	}
	return 0
}

// Append adds an input record, which the next Run takes up.
func (d *Driver) Append(name string, partition int32, r record.Raw) {
	d.topic(name).append(partition, r)
	d.changed = true
}

// Written returns all that was committed to a topic, in the order of the commits.
func (d *Driver) Written(name string) []Record {
	if t := d.topics[name]; t != nil {
		return t.written
	}
	return nil
}
