package transfer

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// feedsSink takes the name of a repartition topic without the application id.
func (s *snapshot) feedsSink(name string) bool {
	return s.record.Repartitions[name].Kind == meta.SinkKind
}

// askTimeout bounds the wait for all the sinks, since a savepoint must not need a database.
const askTimeout = 5 * time.Second

// askSinks finds the records that a sink took after the stopped application's last commit. If
// they were saved as waiting, the sink would seem to have gone on since the savepoint.
func (x *capture) askSinks(plan *topology.Plan, logger *zap.Logger) {
	ctx, cancel := context.WithTimeout(x.meter.Context, askTimeout)
	defer cancel()
	x.stored = map[string][]int64{}
	for _, def := range plan.Repartitions {
		topic := x.repartitions[def.Name]
		waits := func(tp record.TopicPartition) bool { return x.spans[tp].from < x.spans[tp].to }
		if !def.ForSink || !x.feedsSink(def.Name) || !slices.ContainsFunc(cluster.Partitions(topic), waits) {
			continue
		}
		stored, err := def.AskSink(ctx, *provision.NewSinkOrigin(x.app, topic, x.committed))
		if err != nil {
			logger.Warn("cannot ask a sink for its positions, so it may refuse a restore of this savepoint",
				zap.String("sink", def.SinkName()), zap.Error(err))
			continue
		}
		for _, tp := range cluster.Partitions(topic) {
			// What is past the end came after the savepoint.
			stored[tp.Partition] = min(stored[tp.Partition], x.spans[tp].to)
		}
		x.stored[def.Name] = stored
	}
}

// sinkOrigin returns where a sink is, if it has taken nothing since the savepoint. A restored
// topic that has yet to feed it has left no position there, so it is still where that restore found it.
func (x *capture) sinkOrigin(name string, topic cluster.Topic) *topology.SinkOrigin {
	origin := provision.NewSinkOrigin(x.app, topic, x.committed)
	if stored := x.stored[name]; stored != nil {
		origin.Offsets = stored
	}
	restored := x.record.Sinks[name]
	if restored.TopicID == origin.TopicID && restored.Origin.Application == x.app && slices.Max(origin.Offsets) == 0 {
		return &restored.Origin
	}
	return origin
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
