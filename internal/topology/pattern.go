package topology

import (
	"fmt"
	"slices"
	"strings"
)

// NoMatchError says that a source's pattern matches no topic.
type NoMatchError struct{ Pattern string }

func (e *NoMatchError) Error() string {
	return fmt.Sprintf("no topic matches %q: create one, or correct the pattern", e.Pattern)
}

// internalTopics lists the meta, repartition and changelog topics of the plan under an application id.
func (p *Plan) internalTopics(app string) []string {
	names := []string{MetaTopic(app)}
	for _, r := range p.Repartitions {
		names = append(names, RepartitionTopic(app, r))
	}
	for _, g := range p.Subtopologies {
		for _, store := range g.Stores {
			names = append(names, Changelog(app, store))
		}
	}
	return names
}

// ownTopics lists what patterns leave out, since one that caught the application's own writes would loop them back.
func (p *Plan) ownTopics(app string) []string {
	_, outputs := p.UserTopics()
	return append(outputs, p.internalTopics(app)...)
}

func (s *Source) matches(topic string, own []string) bool {
	return s.Pattern != nil && s.Pattern.MatchString(topic) && !strings.HasPrefix(topic, "__") && !slices.Contains(own, topic)
}

// MayBeFormerTopic reports whether only a pattern reads a topic, and that is named like an internal topic of the application.
func (p *Plan) MayBeFormerTopic(app, topic string) bool {
	endsIn := func(suffix string) bool { return strings.HasSuffix(topic, suffix) }
	if !strings.HasPrefix(topic, app+"-") || !slices.ContainsFunc([]string{"-changelog", "-repartition", SinkSuffix}, endsIn) {
		return false
	}
	inputs, _ := p.UserTopics()
	own := p.ownTopics(app)
	return !slices.Contains(inputs, topic) &&
		slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Source != nil && n.Source.matches(topic, own) })
}
