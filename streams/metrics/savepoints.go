package metrics

import "github.com/millrace/millrace/internal/control/meta"

// savepointMetrics are of the whole application, so every instance gives the same values.
type savepointMetrics struct{ last, bytes, held, failures metric }

func defineSavepoints(gauge func(name, help string) metric) savepointMetrics {
	return savepointMetrics{
		last:     gauge("savepoint_last_timestamp_seconds", "The moment of the application's latest live savepoint."),
		bytes:    gauge("savepoint_last_bytes", "Size of the latest live savepoint."),
		held:     gauge("savepoint_last_held_seconds", "How long the latest live savepoint held the input back."),
		failures: gauge("savepoint_failures", "Live savepoints that have been abandoned since the last was made."),
	}
}

// collect gives nothing for an application that has never tried one.
func (m savepointMetrics) collect(out samples, status meta.SavepointSummary) {
	if !status.Last.IsZero() {
		out.add(m.last, seconds(status.Last.UnixMilli()))
		out.add(m.bytes, status.Bytes)
		out.add(m.held, status.HeldSeconds)
	}
	if status != (meta.SavepointSummary{}) {
		out.add(m.failures, status.Failures)
	}
}
