package metrics

import "github.com/millrace/millrace/internal/runtime/relay"

// outboxMetrics have a series for each outbox's topic.
type outboxMetrics struct{ relaying, relayed, retries, caughtUp metric }

func (m *outboxMetrics) define(counter, gauge func(name, help string) metric) {
	m.relaying = gauge("outbox_relaying", "1 in the instance that relays the outbox, and 0 in the others.")
	m.relayed = counter("outbox_rows_total", "Rows of the outbox that the instance has committed to the topic.")
	m.retries = counter("outbox_retries_total", "Attempts to relay the outbox that failed, and were made again.")
	m.caughtUp = gauge("outbox_caught_up_timestamp_seconds", "When the instance last read all that the outbox held.")
}

func (m *outboxMetrics) collect(out samples, outboxes []relay.Status) {
	for _, o := range outboxes {
		out.add(m.relaying, flag(o.Relaying), o.Topic)
		out.add(m.relayed, o.Relayed, o.Topic)
		out.add(m.retries, o.Retries, o.Topic)
		if !o.CaughtUp.IsZero() {
			out.add(m.caughtUp, seconds(o.CaughtUp.UnixMilli()), o.Topic)
		}
	}
}
