package operator

import (
	"fmt"
	"regexp"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Topic hides a [TopicSpec] inside the public streams.Topic, which is defined as
// this struct.
type Topic[K, V any] struct{ spec TopicSpec[K, V] }

// NewTopic wraps a spec.
func NewTopic[K, V any](spec TopicSpec[K, V]) Topic[K, V] { return Topic[K, V]{spec} }

// Spec returns the wrapped spec.
func (t Topic[K, V]) Spec() TopicSpec[K, V] { return t.spec }

// TopicSpec says how a topic's records are encoded, dated and placed.
type TopicSpec[K, V any] struct {
	// Name is a regular expression if Pattern is set.
	Name    string
	Pattern bool
	Keys    serde.Serde[K]
	Values  serde.Serde[V]
	// Timestamp is nil to use the record's own.
	Timestamp func(record.Record[K, V]) (int64, error)
	// At most one of these is set.
	ByKey    *Partitioner[K]
	ByRecord func(r record.Record[K, V], partitions int) int
	// GivenNil names a method of the topic that was given no function.
	GivenNil string
}

// Partitioner places keys. Two are the same only if they are one pointer.
type Partitioner[K any] func(key K, partitions int) int

// PartlyHashed is a key serde whose keys are placed by part of their bytes.
type PartlyHashed interface {
	// HashedBytes returns that part of an encoded key.
	HashedBytes(key []byte) []byte
}

// Place returns a record's partition. Hash is the default rule.
func (t *TopicSpec[K, V]) Place(r *record.Record[K, V], key []byte, count int32, hash func([]byte, int32) int32) (int32, error) {
	var partition int
	switch {
	case t.ByRecord != nil:
		partition = t.ByRecord(*r, int(count))
	case key == nil:
		return hash(nil, count), nil
	case t.ByKey != nil:
		partition = (*t.ByKey)(r.Key, int(count))
	default:
		if partly, ok := t.Keys.(PartlyHashed); ok {
			key = partly.HashedBytes(key)
		}
		return hash(key, count), nil
	}
	if partition < 0 || partition >= int(count) {
		return 0, fmt.Errorf("the partitioner chose partition %d of topic %q, which has %d: correct it", partition, t.Name, count)
	}
	return int32(partition), nil
}

// Encode returns a record's bytes, appended to the buffers. Nil is null.
func (t *TopicSpec[K, V]) Encode(c serde.Context, r *record.Record[K, V], keyBuf, valueBuf *[]byte) (key, value []byte, err error) {
	c.Headers = r.Headers
	if !r.NullValue {
		value, err = encodeInto(t.Values, c, valueBuf, r.Value)
		if err != nil {
			return nil, nil, fmt.Errorf("encode the value for topic %q: %w", c.Topic, err)
		}
	}
	c.IsKey = true
	if !r.NullKey {
		key, err = encodeInto(t.Keys, c, keyBuf, r.Key)
		if err != nil {
			return nil, nil, fmt.Errorf("encode the key for topic %q: %w", c.Topic, err)
		}
	}
	return key, value, nil
}

func encodeInto[T any](s serde.Serde[T], c serde.Context, buf *[]byte, v T) ([]byte, error) {
	data, err := s.Encode(c, (*buf)[:0], v)
	if data == nil {
		data = []byte{}
	}
	*buf = data
	return data, err
}

// Decode fills in a record that shares no memory with raw.
func (t *TopicSpec[K, V]) Decode(c serde.Context, raw *record.Raw, r *record.Record[K, V]) (err error) {
	*r = record.Record[K, V]{
		Time:      raw.Time,
		Headers:   record.CloneHeaders(raw.Headers),
		NullKey:   raw.Key == nil,
		NullValue: raw.Value == nil,
	}
	c.Headers = r.Headers
	c.IsKey = true
	if !r.NullKey {
		r.Key, err = t.Keys.Decode(c, raw.Key)
		if err != nil {
			return fmt.Errorf("key: %w", err)
		}
	}
	c.IsKey = false
	if !r.NullValue {
		r.Value, err = t.Values.Decode(c, raw.Value)
		if err != nil {
			return fmt.Errorf("value: %w", err)
		}
	}
	return nil
}

// Check refuses a spec that could not be written to.
func (t *TopicSpec[K, V]) Check() error {
	if t.Pattern {
		return fmt.Errorf("the pattern %q can only be read: name one topic", t.Name)
	}
	if err := topology.CheckName("topic", t.Name); err != nil {
		return err
	}
	return t.checkParts()
}

func (t *TopicSpec[K, V]) checkParts() error {
	if t.Keys == nil || t.Values == nil {
		return fmt.Errorf("topic %q lacks a serde: give NewTopic both", t.Name)
	}
	if t.GivenNil != "" {
		return fmt.Errorf("topic %q: %s was given nil: pass a function", t.Name, t.GivenNil)
	}
	return nil
}

func (t *TopicSpec[K, V]) source() (*topology.Source, error) {
	if !t.Pattern {
		return &topology.Source{Topics: []string{t.Name}}, t.Check()
	}
	// Compiled alone first, or an unbalanced pattern could escape the anchors.
	if _, err := regexp.Compile(t.Name); err != nil {
		return &topology.Source{}, fmt.Errorf("%w: correct the pattern", err)
	}
	whole, err := regexp.Compile("^(?:" + t.Name + ")$")
	if err != nil {
		return &topology.Source{}, fmt.Errorf("%w: correct the pattern", err)
	}
	return &topology.Source{Pattern: whole}, t.checkParts()
}
