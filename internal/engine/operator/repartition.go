package operator

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// repartitionSpec is a [RepartitionSpec] of any types.
type repartitionSpec struct {
	topic         *topology.Repartition
	keys          AnyKeying
	byRecord      func(r *record.Ref, partitions int) int
	keepNullKeys  bool
	spreadKeyless bool
}

// through sends a stream through an internal topic, on behalf of step.
func (in AnyStream) through(step *Step, c repartitionSpec) AnyStream {
	records := in.Records
	source := step.Part("source", c.topic.Name)
	spec := in.into(step, source, c)
	port := source.Add(func(s *task.Step) error {
		next := s.ForwardOwnRefs(0, records.Forward(s, 0))
		s.Read(func(from record.TopicPartition) task.Reader { return newReader(s, records, spec(s), from, next) })
		return nil
	})
	c.keys.RepartitionRequired = false
	return AnyStream{Port: port, Records: records, Keys: c.keys, Values: in.Values}
}

// into adds the writer of an internal topic, on behalf of step, and declares source as its reader.
// It returns the function that describes the topic in a task.
func (in AnyStream) into(step, source *Step, c repartitionSpec) func(*task.Step) *TopicSpec {
	records := in.Records
	keys := RequireAnySerde(step, "keys", records.Key, c.keys.Serde)
	values := RequireAnySerde(step, "input values", records.Value, in.Values)
	spec := func(s *task.Step) *TopicSpec {
		name := topology.RepartitionTopic(s.Layout().App, c.topic)
		return &TopicSpec{
			Name: name, Keys: keys.Serde, Values: values.Serde,
			ByKey: c.keys.Partitioner, ByRecord: c.byRecord, SpreadKeyless: c.spreadKeyless,
		}
	}
	sink := step.Part("sink", c.topic.Name)
	sink.Node.Sink = &topology.Sink{Repartition: c.topic}
	source.Node.Source = &topology.Source{Repartition: c.topic}
	source.Node.Source.CustomPartitioned = c.keys.Partitioner != nil || c.byRecord != nil
	step.AtBuild(func() { source.Node.Source.KeySerde = keys.Serde })
	sink.Add(func(s *task.Step) error { return writeTo(s, records, spec(s), !c.keepNullKeys) }, in.Port)
	return spec
}

// Into sends a stream into an internal topic, placed as step's options say, and declares step as its reader.
// It returns the maker of a codec for the topic's records.
func (in AnyStream) Into(step *Step, topic *topology.Repartition) func(*task.Step) *TopicCodec {
	in = in.withSerdes(step)
	spec := in.into(step, step, in.placedByOptions(step, topic))
	return func(s *task.Step) *TopicCodec {
		described := spec(s)
		return described.codec(in.Records, serde.Context{Topic: described.Name, Internal: true}.WithContext(s.Context()))
	}
}

// PartitionBy is the option that gives Repartition a partitioner.
const PartitionBy Setting[AnyPartitioner] = "PartitionBy"

// SpreadKeyless is the option that has Repartition spread the records that have no key.
const SpreadKeyless Setting[bool] = "SpreadKeyless"

// Repartition sends a stream through an internal topic of its own.
func (in AnyStream) Repartition(name string, options []Option) AnyStream {
	step := in.Builder.Step("repartition", name, options).CheckName()
	in = in.withSerdes(step)
	return in.through(step, in.placedByOptions(step, step.InternalTopic(name+"-repartition")))
}

// placedByOptions describes a topic whose records, with or without keys, go where step's options say.
func (in AnyStream) placedByOptions(step *Step, topic *topology.Repartition) repartitionSpec {
	keys := AnyKeying{Serde: in.Keys.Serde}
	given, set := PartitionBy.Get(step)
	switch keyType := in.Records.Key; {
	case !set:
	case given.keyType() == keyType.Reflect:
		keys.Partitioner = given
	default:
		step.Fail("PartitionBy needs a function of the stream's key type, %v", keyType.Reflect)
	}
	return repartitionSpec{topic: topic, keys: keys, keepNullKeys: true, spreadKeyless: SpreadKeyless.Of(step)}
}

// byKey brings each key's records to one task: through the topic
// <name>-repartition if their keys have changed, and untouched otherwise.
func (in AnyStream) byKey(step *Step, name string) AnyStream {
	if !in.Keys.RepartitionRequired {
		return in
	}
	return in.through(step, repartitionSpec{topic: step.InternalTopic(name + "-repartition"), keys: AnyKeying{Serde: in.Keys.Serde}})
}
