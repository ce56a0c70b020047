package operator

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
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
	keys := RequireAnySerde(step, "keys", records.Key, c.keys.Serde)
	values := RequireAnySerde(step, "input values", records.Value, in.Values)
	spec := func(s *task.Step) *TopicSpec {
		name := topology.RepartitionTopic(s.Layout().App, c.topic)
		return &TopicSpec{
			Name: name, Keys: keys.Serde, Values: values.Serde,
			ByKey: c.keys.Partitioner, ByRecord: c.byRecord, SpreadKeyless: c.spreadKeyless,
		}
	}
	sink, source := step.Part("sink", c.topic.Name), step.Part("source", c.topic.Name)
	sink.Node.Sink = &topology.Sink{Repartition: c.topic}
	source.Node.Source = &topology.Source{Repartition: c.topic}
	source.Node.Source.CustomPartitioned = c.keys.Partitioner != nil || c.byRecord != nil
	step.AtBuild(func() { source.Node.Source.KeySerde = keys.Serde })
	sink.Add(func(s *task.Step) error { return writeTo(s, records, spec(s), !c.keepNullKeys) }, in.Port)
	port := source.Add(func(s *task.Step) error {
		next := s.ForwardOwnRefs(0, records.Forward(s, 0))
		s.Read(func(from record.TopicPartition) task.Reader { return newReader(s, records, spec(s), from, next) })
		return nil
	})
	c.keys.RepartitionRequired = false
	return AnyStream{Port: port, Records: records, Keys: c.keys, Values: in.Values}
}

// PartitionBy is the option that gives Repartition a partitioner.
const PartitionBy Setting[AnyPartitioner] = "PartitionBy"

// SpreadKeyless is the option that has Repartition spread the records that have no key.
const SpreadKeyless Setting[bool] = "SpreadKeyless"

// Repartition sends a stream through an internal topic of its own.
func (in AnyStream) Repartition(name string, options []Option) AnyStream {
	step := in.Builder.Step("repartition", name, options).CheckName()
	in = in.withSerdes(step)
	keys := AnyKeying{Serde: in.Keys.Serde}
	given, set := PartitionBy.Get(step)
	switch keyType := in.Records.Key; {
	case !set:
	case given.keyType() == keyType.Reflect:
		keys.Partitioner = given
	default:
		step.Fail("PartitionBy needs a function of the stream's key type, %v", keyType.Reflect)
	}
	return in.through(step, repartitionSpec{
		topic: step.InternalTopic(name + "-repartition"), keys: keys, keepNullKeys: true, spreadKeyless: SpreadKeyless.Of(step),
	})
}

// byKey brings each key's records to one task: through the topic
// <name>-repartition if their keys have changed, and untouched otherwise.
func (in AnyStream) byKey(step *Step, name string) AnyStream {
	if !in.Keys.RepartitionRequired {
		return in
	}
	return in.through(step, repartitionSpec{topic: step.InternalTopic(name + "-repartition"), keys: AnyKeying{Serde: in.Keys.Serde}})
}
