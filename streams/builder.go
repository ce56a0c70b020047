package streams

import (
	"errors"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Builder collects the steps of a topology. Its methods, and those of its streams
// and tables, return no errors: [Builder.Build] reports them all. It is not safe
// for concurrent use.
type Builder struct{ steps operator.Builder }

// BuilderOption is a setting of a whole topology.
type BuilderOption struct{ apply func(*operator.Builder) }

// NewBuilder returns an empty builder.
func NewBuilder(options ...BuilderOption) *Builder {
	b := &Builder{}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&b.steps)
		}
	}
	return b
}

// StepDefaults gives options to every step that has a use for them.
func StepDefaults(options ...StepOption) BuilderOption {
	return BuilderOption{func(b *operator.Builder) { b.Defaults = append(b.Defaults, stepOptions(options)...) }}
}

// unnamedStep begins a step around the user's function.
func unnamedStep(b *operator.Builder, kind string, user any, options ...StepOption) *operator.Step {
	return b.Step(kind, "", stepOptions(options)).Uses(user)
}

// Use registers the serde for a type, wherever neither a step's option nor a
// topic upstream gives one. Primitives, types that are defined as one, and the values of
// input topics need no registering.
func (b *Builder) Use[T any](s serde.Serde[T]) { operator.Use(&b.steps, s) }

// Stream reads a topic as a stream of events.
func (b *Builder) Stream[K, V any](topic Topic[K, V], options ...StepOption) Stream[K, V] {
	return Stream[K, V]{operator.Source(b.steps.Step("source", "", stepOptions(options)), operator.Topic[K, V](topic), false)}
}

// StreamAll reads several topics as one stream, merged by timestamp.
func (b *Builder) StreamAll[K, V any](topics []Topic[K, V], options ...StepOption) Stream[K, V] {
	if len(topics) == 0 {
		b.steps.Fail(errors.New("StreamAll was given no topic: pass at least one"))
		return Stream[K, V]{operator.Stream[K, V]{Port: b.steps.Step("source", "", nil).Add(nil)}}
	}
	var sources []operator.Stream[K, V]
	for _, topic := range topics {
		sources = append(sources, b.Stream(topic, options...).s)
	}
	return Stream[K, V]{operator.Merge(sources)}
}

// Table reads a topic as a table, kept in the named store: each record replaces
// its key's row, and a tombstone deletes it.
func (b *Builder) Table[K, V any](name string, topic Topic[K, V], options ...StepOption) Table[K, V] {
	step := b.steps.Step("table", name, stepOptions(options))
	return Table[K, V]{operator.ToTable(step, operator.Source(step.Part("source", ""), operator.Topic[K, V](topic), false))}
}

// Build checks the steps and returns their topology. Its error lists every
// mistake, each with the file and line of the call. Call it once, after the last
// step: [New] and the test driver refuse a topology whose builder got more.
func (b *Builder) Build() (*Topology, error) {
	plan, err := b.steps.Build()
	if err != nil {
		return nil, err
	}
	return (*Topology)(topology.NewHandle(plan, b.steps.Late)), nil
}

// Topology is a checked graph of steps. It never changes, and any number of
// applications and test drivers may run it at once.
type Topology topology.Handle

func (t *Topology) plan() *topology.Plan { return (*topology.Handle)(t).Plan() }

// Describe returns the topology as text, one step a line, grouped by the
// sub-topologies that become tasks. It is meant for people, and may change.
func (t *Topology) Describe() string { return t.plan().Text() }

// DescribeMermaid returns the topology as a Mermaid flowchart.
func (t *Topology) DescribeMermaid() string { return t.plan().Mermaid() }
