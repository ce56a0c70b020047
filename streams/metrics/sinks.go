package metrics

import "github.com/millrace/millrace/internal/runtime"

// sinkMetrics are the families of the sinks outside Kafka.
type sinkMetrics struct{ lag, failing, records, batches, retries metric }

// defineSinkMetrics takes the makers of gauges and counters with the label "sink".
func defineSinkMetrics(gauge, counter func(name, help string) metric) sinkMetrics {
	return sinkMetrics{
		lag:     gauge("sink_lag_offsets", "Offsets that a sink has yet to store, in the partitions that the instance feeds."),
		failing: gauge("sink_failing_partitions", "Partitions of a sink that have not been written since their last failure."),
		records: counter("sink_records_total", "Records that a sink has confirmed."),
		batches: counter("sink_batches_total", "Batches of records that a sink has confirmed."),
		retries: counter("sink_retries_total", "Calls of a sink that failed and were made again."),
	}
}

func (m sinkMetrics) collect(out samples, sinks []runtime.SinkStatus) {
	for _, sink := range sinks {
		out.add(m.lag, sink.Lag, sink.Name)
		out.add(m.failing, sink.Failing, sink.Name)
		out.add(m.records, sink.Records, sink.Name)
		out.add(m.batches, sink.Batches, sink.Name)
		out.add(m.retries, sink.Retries, sink.Name)
	}
}
