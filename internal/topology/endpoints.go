package topology

// Endpoints names, for people, what a source reads or a sink writes.
func (n *Node) Endpoints() []string { return endpoints(n) }
