package topology

import "slices"

// FeedbackTopics returns, sorted, the users' topics that the topology writes and also reads, other than into a global table.
func (l *Layout) FeedbackTopics() []string {
	_, written := l.UserTopics()
	slices.Sort(written)
	return slices.DeleteFunc(written, func(topic string) bool {
		reads := func(g *Subtopology) bool { return !g.Global && slices.Contains(l.Topics(g), topic) }
		return !slices.ContainsFunc(l.Subtopologies, reads)
	})
}
