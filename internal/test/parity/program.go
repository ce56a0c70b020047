package parity

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// Every key and value between steps is a string.
type (
	stream  = streams.Stream[string, string]
	table   = streams.Table[string, string]
	grouped = streams.GroupedStream[string, string]
	record  = streams.Record[string, string]
)

// program turns steps such as "stream:in-a groupByKey count toStream to:out" into a
// topology. Each step takes its inputs from a stack, and leaves its result there.
type program struct {
	b     *streams.Builder
	stack []any
	// name is that of the current step, and of its store.
	name string
	args []string
	// watch lists the topics to compare.
	watch []string
}

func assemble(c Case, defaults ...streams.StepOption) *program {
	if c.InMemory {
		defaults = append(defaults, streams.InMemory())
	}
	p := &program{b: streams.NewBuilder(streams.StepDefaults(defaults...))}
	families := []func(string) bool{p.stackStep, p.streamStep, p.aggregateStep, p.tableStep, p.joinStep, p.windowStep, p.processorStep}
	for i, step := range strings.Fields(c.Program) {
		words := strings.Split(step, ":")
		p.name = "s" + strconv.Itoa(i)
		p.args = words[1:]
		if !slices.ContainsFunc(families, func(add func(string) bool) bool { return add(words[0]) }) {
			panic("unknown step " + step)
		}
	}
	slices.Sort(p.watch)
	p.watch = slices.Compact(p.watch)
	return p
}

func (p *program) stackStep(step string) bool {
	switch top := len(p.stack) - 1; step {
	case "dup":
		p.push(p.stack[top])
	case "swap":
		p.stack[top], p.stack[top-1] = p.stack[top-1], p.stack[top]
	default:
		return false
	}
	return true
}

func (p *program) push(value any) { p.stack = append(p.stack, value) }

func (p *program) top() any { return p.stack[len(p.stack)-1] }

func (p *program) pop[T any]() T {
	value := p.top().(T)
	p.stack = p.stack[:len(p.stack)-1]
	return value
}

func (p *program) stream() stream { return p.pop[stream]() }

func (p *program) table() table { return p.pop[table]() }

func (p *program) number(arg int) int {
	n, err := strconv.Atoi(p.args[arg])
	if err != nil {
		panic(err)
	}
	return n
}

func (p *program) span(arg int) time.Duration { return time.Duration(p.number(arg)) * time.Millisecond }

// store returns the name of the step's store, whose changelog is to be compared.
func (p *program) store() string {
	p.watch = append(p.watch, "test-"+p.name+changelogSuffix)
	return p.name
}

// output returns the name of an output topic, which is to be compared.
func (p *program) output(name string) string {
	p.watch = append(p.watch, name)
	return name
}

const changelogSuffix = "-changelog"

func textTopic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func letter(value string) string { return value[:min(1, len(value))] }

func keep(_, value string) bool { return !strings.HasPrefix(value, "b") }

// erases picks the values for which the functions that can return null do so.
func erases(value string) bool { return strings.HasPrefix(value, "x") }

func nullIf(null bool, result string) (string, error) {
	if null {
		return "", streams.ErrTombstone
	}
	return result, nil
}

// orNull writes a value as Java's string concatenation does.
func orNull(value string, present bool) string {
	if !present {
		return "null"
	}
	return value
}

func prime(value string) string { return value + "'" }

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func initial() string { return "0" }

func reduce(acc, value string) string { return acc + "+" + value }

func add(key, value, acc string) string { return acc + "+" + key + "." + value }
