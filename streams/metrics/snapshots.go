package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/runtime"
)

// snapshotMetrics are those of an application that has snapshots.
type snapshotMetrics struct {
	uploads, failures, uploaded     metric
	restores, fallbacks, downloaded metric
	taskTime, taskBytes             metric
}

func defineSnapshots(family func(prometheus.ValueType, ...string) func(name, help string) metric) *snapshotMetrics {
	counter, taskGauge := family(prometheus.CounterValue), family(prometheus.GaugeValue, "subtopology", "partition")
	return &snapshotMetrics{
		uploads:    counter("snapshot_uploads_total", "Snapshots published."),
		failures:   counter("snapshot_failures_total", "Times that a snapshot could not be published, or old ones deleted."),
		uploaded:   counter("snapshot_uploaded_bytes_total", "Bytes of snapshots sent to the bucket."),
		restores:   counter("snapshot_restores_total", "Tasks that started from a snapshot."),
		fallbacks:  counter("snapshot_fallbacks_total", "Tasks that found no usable snapshot, and rebuilt from their changelogs."),
		downloaded: counter("snapshot_downloaded_bytes_total", "Bytes of snapshots read from the bucket."),
		taskTime:   taskGauge("task_snapshot_timestamp_seconds", "When the newest snapshot last equalled an active task's files."),
		taskBytes:  taskGauge("task_snapshot_bytes", "Size of an active task's newest snapshot."),
	}
}

func (m *snapshotMetrics) collect(out samples, status runtime.Status) {
	if m == nil {
		return
	}
	counts := status.Snapshots
	out.add(m.uploads, counts.Uploads)
	out.add(m.failures, counts.Failures)
	out.add(m.uploaded, counts.UploadedBytes)
	out.add(m.restores, counts.Restores)
	out.add(m.fallbacks, counts.Fallbacks)
	out.add(m.downloaded, counts.DownloadedBytes)
	for _, t := range status.Tasks {
		if !t.Snapshot.Time.IsZero() {
			partition := strconv.Itoa(int(t.ID.Partition))
			out.add(m.taskTime, seconds(t.Snapshot.Time.UnixMilli()), t.ID.Subtopology, partition)
			out.add(m.taskBytes, t.Snapshot.Bytes, t.ID.Subtopology, partition)
		}
	}
}
