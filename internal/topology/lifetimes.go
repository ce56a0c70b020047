package topology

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
