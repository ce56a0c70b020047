package transfer

import (
	"strings"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/topology"
)

// feedsSink takes the name of a repartition topic without the application id.
func (s *snapshot) feedsSink(name string) bool {
	return s.record.Repartitions[name].Kind == meta.SinkKind
}

// restorable returns what is restored of a repartition topic. A shadow gets none of the
// records that wait for a sink: they are output, which the application that it shadows delivers.
func (p *Plan) restorable(saved savepoint.Repartition) savepoint.Repartition {
	if p.muted && saved.Sink != nil {
		saved.Files = nil
		saved.Waiting = 0
	}
	return saved
}

// sinkOrigins returns the writes that tell each sink where its new topic carries on from. The sink
// compares that with the positions that it has stored, and so finds a repeat or a gap.
func (p *Plan) sinkOrigins(catalog *provision.Catalog) map[string]any {
	writes := map[string]any{}
	for _, t := range p.continuedSinks() {
		filled := catalog.Topics[topology.RepartitionTopic(p.request.App.ID, t.def)]
		writes[meta.SinkPrefix+t.def.Name] = meta.RestoredSink{TopicID: filled.ID.String(), Origin: *t.saved.Sink}
	}
	return writes
}

// continuedSinks returns the topics of the sinks that go on from the savepoint. Those of a shadow go on from its cut-over.
func (p *Plan) continuedSinks() (topics []topicPlan) {
	for _, g := range p.subtopologies {
		for _, t := range g.topics {
			if !p.muted && t.saved.Sink != nil {
				topics = append(topics, t)
			}
		}
	}
	return topics
}

func (p *Plan) noteSinks() {
	for _, t := range p.continuedSinks() {
		p.note("Sink %q goes on only if it has taken nothing since the savepoint, or its step has AcceptRepeats.",
			strings.TrimSuffix(t.def.Name, topology.SinkSuffix))
	}
}
