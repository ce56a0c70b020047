package streams

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/internal/runtime/relay"
)

// OutboxStatus is one instance's part in moving an outbox table's rows to its topic. See package streams/postgres.
type OutboxStatus struct {
	Table, Topic string
	// Relaying is true in the one instance that moves the table's rows.
	Relaying bool
	// Relayed counts the rows whose commit to the topic this instance has seen.
	Relayed int64
	// Retries counts the attempts that failed, and were made again.
	Retries int64
	// CaughtUp is when this instance last read all that the table held, or the zero time.
	// The rows that were committed before then are in the topic.
	CaughtUp time.Time
	// Problem says why the relay is failing now. It is empty once the relay works again.
	Problem string
}

func outboxStatuses(relays []relay.Status) (all []OutboxStatus) {
	for _, r := range relays {
		status := OutboxStatus{
			Table: r.Table, Topic: r.Topic, Relaying: r.Relaying, Relayed: r.Relayed, Retries: r.Retries, CaughtUp: r.CaughtUp,
		}
		if r.Err != nil {
			status.Problem = r.Err.Error()
		}
		all = append(all, status)
	}
	return all
}

// addOutboxes adds what the relays need. The grants must have their topics already, as inputs.
func (r *Requirements) addOutboxes(config runtime.Config) {
	for _, source := range config.Plan.Outboxes() {
		spec := relay.PositionSpec(config.MetaSpec(), source)
		r.Topics = append(r.Topics, RequiredTopic{
			Name: spec.Name, Partitions: int(spec.Partitions), ReplicationFactor: int(spec.Replication), Configs: spec.Configs,
		})
		for i, grant := range r.Grants {
			if grant.Resource == "topic" && grant.Name == source.Topic && !slices.Contains(grant.Needed, "Write") {
				r.Grants[i].Needed = append(r.Grants[i].Needed, "Write")
			}
		}
		r.Grants = append(r.Grants,
			RequiredGrant{Resource: "topic", Name: spec.Name, Needed: []string{"Read", "Write"}, Optional: []string{"Create"}},
			RequiredGrant{Resource: "transactional-id", Name: spec.Name, Needed: []string{"Write"}})
	}
}
