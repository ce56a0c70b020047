package topology

import "slices"

// WaitsForTime reports whether the step holds results until event time moves on.
func (n *Node) WaitsForTime() bool { return n.Holds && !n.Calls && !n.Pauses && !n.Subtopology.Global }

// HoldingStores returns, sorted, the stores of the steps that wait for time.
func (p *Plan) HoldingStores() (names []string) {
	for _, n := range p.Nodes {
		if !n.WaitsForTime() {
			continue
		}
		for _, s := range n.Stores {
			names = appendNew(names, s.Name)
		}
	}
	slices.Sort(names)
	return names
}

// WindowLifetimes returns the [Windows.Lifetime] of each store whose windows close.
func (p *Plan) WindowLifetimes() map[string]int64 {
	lifetimes := map[string]int64{}
	for _, g := range p.Subtopologies {
		for _, s := range g.Stores {
			if s.Windows.Lifetime > 0 {
				lifetimes[s.Name] = s.Windows.Lifetime
			}
		}
	}
	return lifetimes
}
