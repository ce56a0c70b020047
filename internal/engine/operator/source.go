package operator

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/copartition"
	"github.com/millrace/millrace/internal/base/nulls"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// The settings of sources.
const (
	StartAtLatest      Setting[bool]          = "StartAtLatest"
	StartAt            Setting[time.Time]     = "StartAt"
	SkipLostInput      Setting[bool]          = "SkipLostInput"
	MaxFuture          Setting[time.Duration] = "MaxFuture"
	VerifyPartitioning Setting[bool]          = "VerifyPartitioning"
)

// addSource adds step as the reader of a user's topic. A global source is read
// whole by every instance, always from its start.
func addSource(step *Step, records *RecordType, topic *TopicSpec, global bool) AnyStream {
	source, err := topic.source()
	if err != nil {
		step.Fail("%w", err)
	}
	source.KeySerde = topic.Keys
	source.CustomPartitioned = topic.ByKey != nil || topic.ByRecord != nil
	source.Global = global
	source.Outbox = topic.Outbox
	if !global {
		source.Start = topology.Start{Latest: StartAtLatest.Of(step), At: StartAt.Of(step), SkipLost: SkipLostInput.Of(step)}
	}
	if at := source.Start.At; !at.IsZero() && (source.Start.Latest || at.UnixMilli() < 0) {
		step.Fail("StartAt needs a time after 1970, and excludes StartAtLatest: give one start")
	}
	step.Node.Source = source
	step.Builder.inputSerdes = append(step.Builder.inputSerdes, topic.Values)
	maxFuture, limited := MaxFuture.Get(step)
	if maxFuture < 0 {
		step.Fail("MaxFuture is %v: it cannot be negative", maxFuture)
	}
	verify := VerifyPartitioning.Of(step)
	port := step.Add(func(s *task.Step) error {
		next := s.ForwardOwnRefs(0, records.Forward(s, 0))
		s.Read(func(from record.TopicPartition) task.Reader {
			r := newReader(s, records, topic, from, next)
			r.maxFuture = maxFuture.Milliseconds()
			r.limited = limited
			r.verify = verify
			if !s.ValuesWanted(0) && topic.mayLeaveValuesUnread() {
				r.codec.values = topicSerde(records.Value, &blank{})
			}
			return r
		})
		return nil
	})
	return AnyStream{
		Port:    port,
		Records: records,
		Values:  topic.Values,
		Keys:    AnyKeying{Serde: topic.Keys, Partitioner: topic.ByKey, RepartitionRequired: topic.ByRecord != nil},
	}
}

// mayLeaveValuesUnread reports whether a source needs no value itself, and its serde would neither refuse one nor make it null.
func (t *TopicSpec) mayLeaveValuesUnread() bool {
	return t.Timestamp == nil && t.ByRecord == nil && (t.Values == any(serde.String()) || t.Values == any(serde.Bytes()))
}

// reader decodes one partition's records for a source.
type reader struct {
	step  *task.Step
	keys  *record.Type
	topic *TopicSpec
	from  record.TopicPartition
	codec *TopicCodec
	next  func(*record.Ref) error
	// record is the one that was last prepared.
	record    record.Ref
	maxFuture int64
	limited   bool
	verify    bool
	// placed is nil unless the keys must lie where a repartition topic puts them.
	placed *placeCheck
	// feedsTable says that a tombstone is on its way to delete a row.
	feedsTable bool
}

func newReader(s *task.Step, records *RecordType, topic *TopicSpec, from record.TopicPartition, next func(*record.Ref) error) *reader {
	ctx, placed := guardKeys(keyedContext(s, s.Node, topic), s, records.Key, topic, from)
	internal := s.Node.Source.Repartition != nil
	if !internal { // What we wrote as a value is one.
		ctx = nulls.Allow(ctx)
	}
	c := serde.Context{Topic: from.Topic, Internal: internal}.WithContext(ctx)
	return &reader{
		step: s, keys: records.Key, topic: topic, from: from, codec: topic.codec(records, c), next: next,
		record: record.Ref{Key: records.Key.New(), Value: records.Value.New()},
		placed: placed, feedsTable: topic.Timestamp != nil && s.Layout().FeedsTable(s.Node),
	}
}

// keyedContext tells serdes which topics must agree with a source's on the bytes
// of its keys. A user's partitioner goes by the keys themselves, not their bytes.
func keyedContext(s *task.Step, source *topology.Node, topic *TopicSpec) context.Context {
	if topic.ByKey != nil {
		return s.Context()
	}
	return copartition.With(s.Context(), s.Layout().Copartitioned(source))
}

func (r *reader) Prepare(raw *record.Raw) (int64, error) {
	if err := r.codec.Decode(raw, &r.record); err != nil {
		return 0, err
	}
	if r.placed != nil && !r.record.NullKey {
		if err := r.placed.check(&r.record, raw.Key); err != nil {
			return 0, err
		}
	}
	if r.verify && !r.record.NullKey {
		if err := r.checkPlace(raw.Key); err != nil {
			return 0, err
		}
	}
	if r.topic.Timestamp != nil {
		var err error
		r.record.Time, err = r.extractTime()
		if err != nil {
			return 0, fmt.Errorf("timestamp: %w", err)
		}
	}
	return r.record.Time, r.checkTime(r.record.Time)
}

// extractTime never lets an extractor that reads the value lose a delete. That gets the
// partition's time, which is no earlier than the row, and closes no window. Its Kafka
// timestamp might be far ahead of the extracted times.
func (r *reader) extractTime() (int64, error) {
	if !r.record.NullValue || !r.feedsTable {
		return r.topic.Timestamp(&r.record)
	}
	var extracted int64
	err := task.Protect(func() (err error) {
		extracted, err = r.topic.Timestamp(&r.record)
		return err
	})
	if serde.IsRetryable(err) || err == nil && extracted > 0 {
		return extracted, err
	}
	return max(0, r.step.InputTime(r.from)), nil
}

func (r *reader) checkPlace(key []byte) error {
	right, err := r.topic.Place(&r.record, key, r.step.Layout().Partitions(r.from.Topic), r.step.Partition)
	if err != nil || right == r.from.Partition {
		return err
	}
	return fmt.Errorf("its key belongs in partition %d, so its producer uses another partitioner: "+
		"declare that with Topic.WithPartitioner, or Repartition the stream", right)
}

func (r *reader) checkTime(time int64) error {
	switch {
	case time < 0 && r.topic.Timestamp != nil:
		return &task.Refusal{Reason: "timestamp before 1970", Err: fmt.Errorf("the extractor gave %d ms", time)}
	case time < 0:
		return fmt.Errorf("its timestamp is %d ms, which is before 1970: give the topic an extractor with WithTimestamp", time)
	case r.limited && time > r.step.Wall()+r.maxFuture && time > r.step.Now()+r.maxFuture:
		return &task.Refusal{
			Reason: "timestamp too far in the future",
			Err:    fmt.Errorf("%d ms is past the limit that MaxFuture sets", time),
		}
	case time > record.MaxTime:
		return fmt.Errorf("its timestamp is %d ms, which is after the year 2262: check the unit, or divert such records with MaxFuture",
			time)
	}
	return nil
}

func (r *reader) Deliver() error { return r.next(&r.record) }

// DecodeKey implements [task.KeyDecoder].
func (r *reader) DecodeKey(data []byte) (any, error) {
	c := r.codec.keyContext
	c.Headers = nil
	key := r.keys.New()
	err := r.codec.keys.Decode(&c, data, key)
	return r.keys.Box(key), err
}
