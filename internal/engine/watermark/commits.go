package watermark

import (
	"slices"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/topology"
)

// commits holds the last commit of each task of one sub-topology, decoded.
type commits struct {
	subtopology *topology.Subtopology
	topics      []string
	// shared lists the sub-topology's shared numbers.
	shared []topology.Number
	tasks  []commit
}

type commit struct {
	// exists is false for a task that has never committed, and so has no state.
	exists  bool
	numbers offsetmeta.Numbers
	// shared has an entry for each of the sub-topology's shared numbers.
	shared []optional
}

type optional struct {
	value int64
	found bool
}

func newCommits(layout *topology.Layout, g *topology.Subtopology) *commits {
	c := &commits{subtopology: g, topics: layout.Topics(g), tasks: make([]commit, layout.TaskCount(g))}
	for _, n := range g.Nodes {
		for _, number := range n.Numbers {
			if number.Shared {
				c.shared = append(c.shared, number)
			}
		}
	}
	return c
}

// update decodes the commits whose metadata has changed, as their tasks would at a start.
func (c *commits) update(partitions map[string][]partition) {
	for task := range c.tasks {
		inputs := c.inputsOf(task, partitions)
		if slices.ContainsFunc(inputs, func(p *partition) bool { return p.newMetadata }) {
			c.tasks[task] = c.decode(inputs)
		}
	}
}

func (c *commits) inputsOf(task int, partitions map[string][]partition) (inputs []*partition) {
	for _, topic := range c.topics {
		if task < len(partitions[topic]) {
			inputs = append(inputs, &partitions[topic][task])
		}
	}
	return inputs
}

func (c *commits) decode(inputs []*partition) (decoded commit) {
	for _, in := range inputs {
		in.time = decoded.numbers.Merge(in.Metadata)
		decoded.exists = decoded.exists || in.Metadata != ""
	}
	for _, number := range c.shared {
		value, found := number.In(decoded.numbers)
		decoded.shared = append(decoded.shared, optional{value: value, found: found})
	}
	return decoded
}

// mergeShared merges each shared number over the tasks that have committed it.
func (c *commits) mergeShared(into map[topology.Number]int64) {
	for i, number := range c.shared {
		var merged optional
		for _, task := range c.tasks {
			switch {
			case task.shared == nil || !task.shared[i].found:
			case merged.found:
				merged.value = number.Merge.Of(merged.value, task.shared[i].value)
			default:
				merged = task.shared[i]
			}
		}
		if merged.found {
			into[number] = merged.value
		}
	}
}
