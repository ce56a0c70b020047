// Package operator builds the steps of a topology, and holds the code that they run.
//
// Its types are plain structs and its operators free functions. The fluent
// methods live in package streams: here they would form instantiation cycles.
//
// Users compile generic code again for each of their types. So the operators that every
// topology has are not generic: they work on an [AnyStream] or an [AnyTable], under the
// thin wrappers in typed.go. See "Generic code" in docs/internals/architecture.md.
package operator

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// Builder collects steps and the mistakes in them.
type Builder struct {
	Policies topology.Policies
	// Defaults apply to every step that has a use for them.
	Defaults []Option

	nodes   []*topology.Node
	serdes  map[reflect.Type]any
	claimed map[[2]string]string
	checks  []func()
	errs    []error
	built   bool
	// late is the mistake of the first step that came after Build.
	late error
	// inputSerdes holds the value serde of each input topic.
	inputSerdes []any
}

// Build settles the serdes, and compiles the steps or reports every mistake.
func (b *Builder) Build() (*topology.Plan, error) {
	if b.built {
		return nil, fmt.Errorf("%s: Build was already called: keep its topology, which can be used many times", CallSite())
	}
	b.built = true
	for _, check := range b.checks {
		check()
	}
	plan, err := topology.Compile(b.nodes, b.Policies)
	if err := errors.Join(append(b.errs, err)...); err != nil {
		return nil, err
	}
	return plan, nil
}

// Late returns an error if a step has been added since Build.
func (b *Builder) Late() error { return b.late }

// Fail records a mistake that belongs to no step.
func (b *Builder) Fail(err error) {
	b.errs = append(b.errs, fmt.Errorf("%s: %w", CallSite(), err))
}

// CallSite returns the file and line of the user's call into the DSL.
func CallSite() string {
	own := reflect.TypeFor[Builder]().PkgPath()
	module, _, _ := strings.Cut(own, "/internal/")
	dsl := module + "/streams."
	var callers [24]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, own) && !strings.HasPrefix(frame.Function, dsl) {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}

// Port is one output of a step.
type Port struct {
	Builder *Builder
	Edge    topology.Edge
}

// Step is a node under construction, with the options that the user gave it.
type Step struct {
	Builder *Builder
	Node    *topology.Node
	options *options
}

// Step begins a step, which joins the topology with Add. The name is empty for
// a step that owns nothing durable.
func (b *Builder) Step(kind, name string, given []Option) *Step {
	s := &Step{Builder: b, Node: &topology.Node{Kind: kind, Name: name, Site: CallSite()}, options: newOptions(given)}
	s.AtBuild(s.checkOptionsUsed)
	return s
}

// Part begins another node of the same call, with the same options.
func (s *Step) Part(kind, name string) *Step {
	return &Step{Builder: s.Builder, Node: &topology.Node{Kind: kind, Name: name, Site: s.Node.Site}, options: s.options}
}

// Add puts the step in the topology, after its inputs, and returns its first port.
func (s *Step) Add(operator task.Operator, inputs ...Port) Port {
	if s.Builder.built {
		if s.Builder.late == nil {
			s.Builder.late = topology.BuildError(s.Node, errors.New("it was added after Build, so the topology lacks it: call Build last"))
		}
		return s.Port(0) // The plan shares the nodes, and must not change.
	}
	for _, in := range inputs {
		if in.Builder != s.Builder {
			s.Fail("an input comes from another Builder: build the whole topology with one")
			continue
		}
		s.Node.Inputs = append(s.Node.Inputs, in.Edge)
	}
	s.Node.Operator = operator
	s.Builder.nodes = append(s.Builder.nodes, s.Node)
	return s.Port(0)
}

// Port returns one of the step's outputs.
func (s *Step) Port(number int) Port {
	return Port{Builder: s.Builder, Edge: topology.Edge{From: s.Node, Port: number}}
}

// Fail records a mistake in the step, for Build to report.
func (s *Step) Fail(format string, args ...any) {
	mistake := topology.BuildError(s.Node, fmt.Errorf(format, args...))
	// A step's topic and its store may lack the same serde.
	if !slices.ContainsFunc(s.Builder.errs, func(known error) bool { return known.Error() == mistake.Error() }) {
		s.Builder.errs = append(s.Builder.errs, mistake)
	}
}

// AtBuild runs check once the whole topology is known.
func (s *Step) AtBuild(check func()) { s.Builder.checks = append(s.Builder.checks, check) }

// Uses records a mistake if any of the user's functions is nil.
func (s *Step) Uses(functions ...any) *Step {
	for _, f := range functions {
		if f == nil || reflect.ValueOf(f).IsNil() {
			s.Fail("a function is nil: pass one")
		}
	}
	return s
}

// ClaimName records a mistake if another step of the family has the step's name.
// It is for steps that may own neither a store nor a topic, yet commit cells.
func (s *Step) ClaimName(family string) {
	key := [2]string{family, s.Node.Name}
	if site, taken := s.Builder.claimed[key]; taken {
		s.Fail("%s name %q is already used at %s: give each its own name", family, s.Node.Name, site)
	} else if s.Builder.claimed == nil {
		s.Builder.claimed = map[[2]string]string{}
	}
	s.Builder.claimed[key] = s.Node.Site
}

// CheckName records a mistake if the step's name could not be part of a topic's.
// The names of stores and internal topics are checked without it.
func (s *Step) CheckName() *Step {
	if err := topology.CheckName("step", s.Node.Name); err != nil {
		s.Fail("%w", err)
	}
	return s
}
