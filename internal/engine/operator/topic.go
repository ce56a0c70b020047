package operator

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"

	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Topic hides a [TopicSpec] inside the public streams.Topic, which is defined as this struct.
type Topic[K, V any] struct {
	// The first field keeps topics of different types from being converted to each other.
	_    [0]func(K, V)
	spec *TopicSpec
}

// TopicOf wraps a spec, whose serdes and functions must be those of K and V.
func TopicOf[K, V any](spec *TopicSpec) Topic[K, V] { return Topic[K, V]{spec: spec} }

// SpecOf returns a topic's spec, which must not be changed.
func SpecOf[K, V any](t Topic[K, V]) *TopicSpec { return t.spec.orZero() }

func (t *TopicSpec) orZero() *TopicSpec {
	if t == nil {
		return &TopicSpec{}
	}
	return t
}

// TopicSpec says how a topic's records are encoded, dated and placed.
type TopicSpec struct {
	// Name is a regular expression if Pattern is set.
	Name    string
	Pattern bool
	// Keys and Values are serdes.
	Keys, Values any
	// Timestamp is nil to use the record's own.
	Timestamp func(*record.Ref) (int64, error)
	// At most one of these is set.
	ByKey    AnyPartitioner
	ByRecord func(r *record.Ref, partitions int) int
	// SpreadKeyless spreads the records that have no key over all partitions.
	SpreadKeyless bool
	// Outbox is nil, or a table that an application which reads the topic relays into it.
	Outbox *outbox.Source
	// GivenNil names a method of the topic that was given no function.
	GivenNil string
}

// With returns a copy for one of the public topic's methods to change.
func (t *TopicSpec) With(method string, givenNil bool) *TopicSpec {
	changed := *t
	if givenNil {
		changed.GivenNil = method
	}
	return &changed
}

// Partitioner places keys. Two are the same only if they are one pointer.
type Partitioner[K any] func(key K, partitions int) int

func (p *Partitioner[K]) keyType() reflect.Type {
	if *p == nil {
		return nil
	}
	return reflect.TypeFor[K]()
}

func (p *Partitioner[K]) place(key any, partitions int) int { return (*p)(*key.(*K), partitions) }

// PartlyHashed is a key serde whose keys are placed by part of their bytes.
type PartlyHashed interface {
	// HashedBytes returns that part of an encoded key.
	HashedBytes(key []byte) []byte
}

// Place returns a record's partition. Hash is the default rule.
func (t *TopicSpec) Place(r *record.Ref, key []byte, count int32, hash func([]byte, int32) int32) (int32, error) {
	var partition int
	switch {
	case t.ByRecord != nil:
		partition = t.ByRecord(r, int(count))
	case key == nil:
		return hash(nil, count), nil
	case t.ByKey != nil:
		partition = t.ByKey.place(r.Key, int(count))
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

// TopicCodec turns a topic's records into bytes and back, on one goroutine.
type TopicCodec struct {
	keys, values *record.Serde
	// Serdes take a context by value, and copying one that has just been written stalls the
	// processor. So keys and values each have their own, which few records change.
	keyContext, valueContext serde.Context
	keyBuf, valueBuf         []byte
}

// CodecOf returns a codec for a topic's records. The context says where the bytes belong, and the codec fills in the rest.
func CodecOf[K, V any](t Topic[K, V], c serde.Context) *TopicCodec {
	spec := SpecOf(t)
	return newTopicCodec(c, record.SerdeOf[K](spec.Keys), record.SerdeOf[V](spec.Values))
}

func (t *TopicSpec) codec(records *RecordType, c serde.Context) *TopicCodec {
	return newTopicCodec(c, topicSerde(records.Key, t.Keys), topicSerde(records.Value, t.Values))
}

func newTopicCodec(c serde.Context, keys, values *record.Serde) *TopicCodec {
	t := &TopicCodec{keys: keys, values: values, keyContext: c, valueContext: c}
	t.keyContext.IsKey = true
	t.valueContext.IsKey = false
	return t
}

func (t *TopicCodec) setTopic(name string) {
	t.keyContext.Topic = name
	t.valueContext.Topic = name
}

func (t *TopicCodec) setHeaders(headers []serde.Header) {
	if headers != nil || t.keyContext.Headers != nil {
		t.keyContext.Headers = headers
		t.valueContext.Headers = headers
	}
}

// Encode returns a record's bytes, which are valid until it is next called. Nil is null.
func (t *TopicCodec) Encode(r *record.Ref) (key, value []byte, err error) {
	t.setHeaders(r.Headers)
	if !r.NullValue {
		value, err = t.values.Encode(&t.valueContext, t.valueBuf[:0], r.Value)
		t.valueBuf = value
		if err != nil {
			return nil, nil, fmt.Errorf("encode the value for topic %q: %w", t.valueContext.Topic, err)
		}
	}
	if !r.NullKey {
		key, err = t.keys.Encode(&t.keyContext, t.keyBuf[:0], r.Key)
		t.keyBuf = key
		if err != nil {
			return nil, nil, fmt.Errorf("encode the key for topic %q: %w", t.keyContext.Topic, err)
		}
	}
	return key, value, nil
}

// Decode fills in r, and the key and value that it points to. They share no memory with raw.
// A serde gives a null by returning [ErrTombstone].
func (t *TopicCodec) Decode(raw *record.Raw, r *record.Ref) error {
	r.Time = raw.Time
	r.Headers = record.CloneHeaders(raw.Headers)
	r.NullKey = raw.Key == nil
	r.NullValue = raw.Value == nil
	t.setHeaders(r.Headers)
	if !r.NullKey {
		if err := t.keys.Decode(&t.keyContext, raw.Key, r.Key); err != nil {
			r.NullKey = errors.Is(err, ErrTombstone)
			if !r.NullKey {
				return fmt.Errorf("key: %w", err)
			}
		}
	}
	if !r.NullValue {
		if err := t.values.Decode(&t.valueContext, raw.Value, r.Value); err != nil {
			r.NullValue = errors.Is(err, ErrTombstone)
			if !r.NullValue {
				return fmt.Errorf("value: %w", err)
			}
		}
	}
	return nil
}

// Check refuses a spec that could not be written to.
func (t *TopicSpec) Check() error {
	if t.Pattern {
		return fmt.Errorf("the pattern %q can only be read: name one topic", t.Name)
	}
	if err := topology.CheckName("topic", t.Name); err != nil {
		return err
	}
	return t.checkParts()
}

func (t *TopicSpec) checkParts() error {
	if t.Keys == nil || t.Values == nil {
		return fmt.Errorf("topic %q lacks a serde: give NewTopic both", t.Name)
	}
	if t.GivenNil != "" {
		return fmt.Errorf("topic %q: %s was given nil: pass a function", t.Name, t.GivenNil)
	}
	return nil
}

func (t *TopicSpec) source() (*topology.Source, error) {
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
