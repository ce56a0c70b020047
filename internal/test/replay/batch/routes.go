package batch

// This file finds the waits that a task cannot have, because what it would wait for needs the very input that would be waiting.

// route notes how the events of a step, and its rows, are reached from its inputs.
func (n *node) route(index int, s Step, in []node) {
	n.suppressed = s.Op == Suppress || (s.Op == Filter || s.Op == MapValues) && in[0].suppressed
	n.reads = 0
	n.crossed = 0
	n.consults = 0
	if len(in) == 0 {
		n.reads = 1 << index
	}
	for i, from := range in {
		n.consults |= from.consults
		if i == 1 && (s.LooksUp() || s.Op == JoinGlobal) {
			n.consults |= from.reads
			continue
		}
		n.crossed |= from.crossed
		if from.rekeyed && !n.rekeyed || s.repartitions() {
			n.crossed |= from.reads
			n.reads |= 1 << index
		} else {
			n.reads |= from.reads
		}
	}
}

// fills reports whether the node's task writes an internal topic that the other's events come through.
// It then cannot wait for them, so they arrive as another writer's do.
func (n node) fills(other node) bool { return (n.reads|n.consults)&other.crossed != 0 }

// readsAhead reports whether one lookup's table is filled, through an internal topic, from an input of another lookup. That input
// cannot wait for the records that wait for the table, so merging by timestamp may not keep later rows from a lookup.
// The same goes for the input of a table that also releases the held rows of another.
func readsAhead(p Program, nodes []node) bool {
	for i, filled := range p.Steps {
		for j, other := range p.Steps {
			if i == j || !filled.LooksUp() || !other.LooksUp() {
				continue
			}
			stream := nodes[other.In[0]].placed()
			if nodes[filled.In[1]].crossed&(stream.reads|nodes[other.In[1]].reads) != 0 {
				return true
			}
			if held := nodes[filled.In[1]]; held.heldForTime && held.reads&nodes[other.In[1]].reads != 0 {
				return true
			}
		}
	}
	return false
}

// needsOwnInput reports whether a lookup's table waits, by any chain of lookups, for an internal topic that the lookup's own input fills.
func needsOwnInput(p Program, nodes []node, lookup int) bool {
	table := nodes[p.Steps[lookup].In[1]]
	direct, throughTopic := table.reads, table.crossed
	for range p.Steps {
		for i, s := range p.Steps {
			if !s.LooksUp() || i == lookup {
				continue
			}
			other := nodes[s.In[1]]
			if nodes[i].reads&direct != 0 {
				direct |= other.reads
				throughTopic |= other.crossed
			}
			if nodes[i].reads&throughTopic != 0 {
				throughTopic |= other.reads | other.crossed
			}
		}
	}
	return nodes[lookup].reads&throughTopic != 0
}
