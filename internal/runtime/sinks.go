package runtime

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// SinkStatus is one process's part in feeding a sink outside Kafka.
type SinkStatus struct {
	Name string
	Lag  int64
	taskstats.SinkCounts
}

func sinkStatuses(plan *topology.Plan, stats *taskstats.Stats) (statuses []SinkStatus) {
	for _, topic := range plan.Repartitions {
		if topic.ForSink {
			statuses = append(statuses, SinkStatus{Name: topic.SinkName(), SinkCounts: stats.SinkCounts(topic.SinkName())})
		}
	}
	return statuses
}

// addSinkLags finds each sink's tasks by their sub-topology, which is named after its only input. A task whose
// buffers are full fetches nothing, and learns its end only once a second. The retries of a failing sink may know more.
func addSinkLags(sinks []SinkStatus, tasks []TaskStatus) {
	for i := range sinks {
		for _, t := range tasks {
			if t.Running && t.ID.Subtopology == sinks[i].Name+topology.SinkSuffix {
				sinks[i].Lag += t.InputLag
			}
		}
		sinks[i].Lag = max(sinks[i].Lag, sinks[i].FailingLag)
	}
}

// sinkTopics is a [task.SinkTopics] on Kafka.
type sinkTopics struct {
	cluster *cluster.Cluster
	catalog *provision.Catalog
	logs    *recovery.KafkaLogs
	purger  *purger
}

func newSinkTopics(r *resources) sinkTopics {
	return sinkTopics{cluster: r.cluster, catalog: r.catalog, logs: r.logs, purger: r.purger}
}

func (s sinkTopics) Range(ctx context.Context, tp record.TopicPartition) (task.LogRange, error) {
	id := s.catalog.Topics[tp.Topic].ID
	if id == (cluster.Topic{}).ID {
		return task.LogRange{}, fmt.Errorf("the brokers give topic %q no id, by which a sink tells it from the one before a reset: "+
			"use Kafka 2.8 or later", tp.Topic)
	}
	ranges, err := s.logs.Ranges(ctx, []record.TopicPartition{tp})
	return task.LogRange{TopicID: id.String(), Start: ranges[tp].Start, End: ranges[tp].End}, retryableUnlessPermanent(err)
}

func (s sinkTopics) Origin(ctx context.Context, topic *topology.Repartition) (*topology.SinkOrigin, error) {
	origin, err := s.catalog.SinkOrigin(ctx, s.cluster, topic)
	return origin, retryableUnlessPermanent(err)
}

func (s sinkTopics) AllowPurge(tp record.TopicPartition, before int64) { s.purger.allow(tp, before) }

func retryableUnlessPermanent(err error) error {
	if err == nil || cluster.PermanentErrorHint(err) != "" {
		return err
	}
	return serde.Retryable(err)
}
