package runtime

import "github.com/millrace/millrace/internal/runtime/relay"

// startRelays has the instance compete for the topology's outboxes.
func (in *instance) startRelays(r *resources) {
	config := in.config
	in.process.relays.Start(in.life.alive, relay.Config{
		Cluster: r.cluster, Fetcher: r.logs.Fetcher, Template: config.MetaSpec(), Process: in.local.dir.Process,
		LeaseLength: config.SessionTimeout, TransactionTimeout: config.TransactionTimeout, CommitInterval: config.CommitInterval,
		StopGrace: config.ShutdownTimeout / 8,
		Suspended: func() bool { return in.process.paused.Load() || in.process.shadow.muted() },
	}, &in.background, in.life.fail)
}

// flushOutboxes lets a bounded run see the rows that wait in its outboxes. A shadow relays none, and does not wait for them.
func (in *instance) flushOutboxes(r *resources) error {
	if in.process.shadow.muted() {
		return nil
	}
	return in.process.relays.Flush(in.life.alive, r.cluster)
}
