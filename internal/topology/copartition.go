package topology

import "github.com/millrace/millrace/internal/base/copartition"

// Copartitioned returns the topics, its own among them, whose keys meet a
// source's keys in keyed steps. It returns none if they reach no such step.
func (l *Layout) Copartitioned(source *Node) (topics []copartition.Topic) {
	together, reasons := l.copartitioned()
	set := together.find(source)
	if reasons[set] == nil {
		return nil
	}
	for _, n := range l.Nodes {
		if n.Source == nil || together.find(n) != set {
			continue
		}
		for _, name := range l.topics[n] {
			topics = append(topics, copartition.Topic{Name: name, Internal: n.Source.Repartition != nil})
		}
	}
	return topics
}
