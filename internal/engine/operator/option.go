package operator

import (
	"slices"

	"github.com/millrace/millrace/internal/topology"
)

// Option is a named setting of a step. It exports no field, because the public
// streams.StepOption is defined as this struct.
type Option struct {
	name  string
	value any
}

// Setting ties an option's public name to the type of its value.
type Setting[T any] string

// Is returns the option that gives the setting a value.
func (s Setting[T]) Is(value T) Option { return Option{name: string(s), value: value} }

// All returns the setting's values for a step, the builder's defaults first. An
// option that no step asks for in this way is a mistake.
func (s Setting[T]) All(step *Step) (values []T) {
	step.options.asked[string(s)] = true
	for _, o := range slices.Concat(step.Builder.Defaults, step.options.given) {
		if o.name == string(s) {
			value, _ := o.value.(T) // A nil interface stays nil.
			values = append(values, value)
		}
	}
	return values
}

// Get returns the setting's last value for a step, and whether it has one.
func (s Setting[T]) Get(step *Step) (value T, set bool) {
	if values := s.All(step); len(values) > 0 {
		return values[len(values)-1], true
	}
	return value, false
}

// Of returns the setting's last value for a step, or the zero value.
func (s Setting[T]) Of(step *Step) T {
	value, _ := s.Get(step)
	return value
}

type options struct {
	given []Option
	asked map[string]bool
}

func newOptions(given []Option) *options { return &options{given: given, asked: map[string]bool{}} }

func (s *Step) checkOptionsUsed() {
	for _, o := range s.options.given {
		if o.name != "" && !s.options.asked[o.name] {
			s.Fail("the option %s has no effect on this step: remove it", o.name)
		}
	}
}

// TopicConfig is one config of an internal topic.
type TopicConfig struct{ Name, Value string }

// The settings of stores and internal topics.
const (
	InMemory          Setting[bool]        = "InMemory"
	NoChangelog       Setting[bool]        = "NoChangelog"
	EmitEveryUpdate   Setting[bool]        = "EmitEveryUpdate"
	Partitions        Setting[int]         = "Partitions"
	Replication       Setting[int]         = "StepReplicationFactor"
	ChangelogConfig   Setting[TopicConfig] = "ChangelogConfig"
	RepartitionConfig Setting[TopicConfig] = "RepartitionConfig"
)

// Limits that catch a slip before a broker is asked.
const (
	maxPartitions  = 100_000
	maxReplication = 1000
)

func (s *Step) topicSettings(configs Setting[TopicConfig]) topology.TopicSettings {
	settings := topology.TopicSettings{Configs: map[string]string{}}
	if factor, set := Replication.Get(s); set && (factor < 1 || factor > maxReplication) {
		s.Fail("StepReplicationFactor is %d: use 1 to %d", factor, maxReplication)
	} else {
		settings.Replication = int16(factor)
	}
	for _, c := range configs.All(s) {
		settings.Configs[c.Name] = c.Value
	}
	return settings
}

// Store declares a store that the step writes, as its options describe it.
func (s *Step) Store(name string, kind topology.StoreKind, shape string) *topology.Store {
	return s.store(name, kind, shape, NoChangelog.Of(s))
}

// LoggedStore is Store for rows that must never be lost: NoChangelog does not apply.
func (s *Step) LoggedStore(name string, kind topology.StoreKind, shape string) *topology.Store {
	return s.store(name, kind, shape, false)
}

func (s *Step) store(name string, kind topology.StoreKind, shape string, unlogged bool) *topology.Store {
	def := &topology.Store{Name: name, StoreKind: kind, Shape: shape, InMemory: InMemory.Of(s), Unlogged: unlogged, Declarer: s.Node}
	if !def.Unlogged {
		def.Settings = s.topicSettings(ChangelogConfig)
	}
	s.Node.Stores = append(s.Node.Stores, def)
	return def
}

// InternalTopic declares a repartition topic, as the step's options describe it.
// The name leaves out the application id.
func (s *Step) InternalTopic(name string) *topology.Repartition {
	topic := &topology.Repartition{Name: name, Settings: s.topicSettings(RepartitionConfig)}
	if count, set := Partitions.Get(s); set && (count < 1 || count > maxPartitions) {
		s.Fail("Partitions is %d: use 1 to %d", count, maxPartitions)
	} else {
		topic.Partitions = int32(count)
	}
	return topic
}
