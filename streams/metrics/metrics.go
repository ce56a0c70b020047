// Package metrics exports an application's [streams.Status] to Prometheus.
//
// The numbers are read when Prometheus asks for them, so a collector adds nothing to
// the path of a record. Labels come from the topology and the partition numbers, and
// never from a record. docs/reference/metrics.md lists the metrics.
package metrics

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// NewCollector returns a collector of one instance's metrics. Each has the label
// "application", so the collectors of different applications can share a registry.
func NewCollector(app *streams.App) prometheus.Collector {
	core := (*runtime.App)(app)
	config := core.Config()
	c := &collector{app: core}
	for _, node := range config.Plan.Nodes {
		c.steps = append(c.steps, node.Label())
	}
	c.define(config.ID)
	return c
}

// metric is one family.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

type collector struct {
	app *runtime.App
	// steps labels the plan's nodes.
	steps []string
	descs []*prometheus.Desc
	// snapshots is nil unless the application has any.
	snapshots *snapshotMetrics

	outboxes   outboxMetrics
	savepoints savepointMetrics

	state, paused, unreachable, stalled, tasks            metric
	processed, dropped, deadLettered                      metric
	commitDuration, commitFailures, throttled, lastCommit metric
	stepReceived, stepForwarded, stepPending              metric
	stepDropped, stepDeadLettered                         metric
	taskRunning, taskProcessed, taskStreamTime, taskDisk  metric
	inputLag, restoreLag, storeDisk, storeRows            metric
	boundLeft, boundDrained                               metric
	cutoverStage, cutoverSilence, fenced                  metric
	muted, mutedRecords, writingOut, writtenOut           metric

	sinks sinkMetrics
}

func (c *collector) define(application string) {
	family := func(kind prometheus.ValueType, labels ...string) func(name, help string) metric {
		return func(name, help string) metric {
			desc := prometheus.NewDesc("millrace_"+name, help, labels, prometheus.Labels{"application": application})
			c.descs = append(c.descs, desc)
			return metric{desc, kind}
		}
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue

	c.state = family(gauge, "state")("state", "1 for the state that the instance is in, and 0 for the others.")
	c.paused = family(gauge)("paused", "1 while the instance is paused.")
	c.unreachable = family(gauge)("kafka_unreachable_seconds", "How long no broker has answered, or 0 while Kafka is within reach.")
	c.stalled = family(gauge)("stalled_workers", "Workers in a function that has not returned within the stall timeout.")
	c.tasks = family(gauge, "role")("tasks", "Tasks that the instance holds.")
	c.boundLeft = family(gauge, "topics")("bound_left_offsets", "Offsets that a bounded run has yet to commit, in all its instances.")
	c.boundDrained = family(gauge)("bound_drained", "1 once a bounded run has reached its bound, and is drained.")

	// A series that is born at its first drop shows no increase, so these start at zero.
	c.processed = family(counter)("records_processed_total", "Input records committed, those of repartition topics included.")
	c.dropped = family(counter)("records_dropped_total", "Records let go, other than to a dead-letter topic.")
	c.deadLettered = family(counter)("records_dead_lettered_total", "Records written to a dead-letter topic.")

	c.commitDuration = family(prometheus.UntypedValue)("commit_duration_seconds", "Time from the start of a commit to its result.")
	c.commitFailures = family(counter)("commit_failures_total", "Commits that failed, and whose work is done again.")
	c.throttled = family(counter)("commit_throttled_seconds_total", "Time that brokers' quotas have made commits wait, over all workers.")
	c.lastCommit = family(gauge)("last_commit_timestamp_seconds", "When a commit last succeeded.")

	c.savepoints = defineSavepoints(family(gauge))

	c.stepReceived = family(counter, "step")("step_records_received_total", "Records that reached a step.")
	c.stepForwarded = family(counter, "step")("step_records_forwarded_total", "Records that a step passed on.")
	c.stepDropped = family(counter, "step", "reason")("step_records_dropped_total",
		"Records that a step let go, other than to a dead-letter topic.")
	c.stepDeadLettered = family(counter, "step", "reason")("step_records_dead_lettered_total",
		"Records that failed in a step, and were written to a dead-letter topic.")
	c.stepPending = family(gauge, "step")("step_pending_results", "Results that a step holds until time moves on.")

	c.muted = family(gauge, "shadow_of")("muted", "1 while a shadow's outputs are muted, and 0 after its cut-over.")
	c.mutedRecords = family(counter, "output")("records_muted_total", "Records that a shadow has kept from an output.")
	c.writingOut = family(gauge, "store")("writing_out", "1 for a table that the group has yet to finish writing out.")
	c.writtenOut = family(counter, "store")("records_written_out_total", "Rows and tombstones of a table written out at a cut-over.")

	c.cutoverStage = family(gauge, "stage")("cutover_stage", "1 for the round of a cut-over that is under way.")
	c.cutoverSilence = family(gauge)("cutover_silence_seconds", "How long the output was silent when the application took over.")
	c.fenced = family(gauge, "by")("fenced", "1 once a cut-over has stopped the application for good.")

	taskGauge, storeGauge := family(gauge, "subtopology", "partition"), family(gauge, "subtopology", "partition", "store")
	c.taskRunning = taskGauge("task_running", "1 for an active task that is running, and 0 for one that is restoring.")
	c.taskProcessed = family(counter, "subtopology", "partition")("task_records_processed_total",
		"Input records committed since the task became active here.")
	c.taskStreamTime = taskGauge("task_stream_timestamp_seconds", "The largest timestamp that the task has committed.")
	c.taskDisk = taskGauge("task_disk_bytes", "Size of the task's files.")
	c.inputLag = taskGauge("task_input_lag_offsets", "Input offsets that a running task has yet to process.")
	c.restoreLag = family(gauge, "subtopology", "partition", "role")("task_restore_lag_offsets",
		"Changelog offsets that a task's stores have yet to apply.")
	c.storeDisk = storeGauge("store_disk_bytes", "Estimated size of a store on disk.")
	c.storeRows = storeGauge("store_memory_rows", "Rows of a store in memory.")
	c.sinks = defineSinkMetrics(family(gauge, "sink"), family(counter, "sink"))
	c.outboxes.define(family(counter, "topic"), family(gauge, "topic"))
	if c.app.Config().Snapshots.Bucket != nil {
		c.snapshots = defineSnapshots(family)
	}
}

// Describe implements [prometheus.Collector].
func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	status, out := c.app.Status(), samples(metrics)
	c.collectInstance(out, status)
	c.collectCommits(out, status.Commits)
	c.savepoints.collect(out, status.Savepoints)
	c.collectCounts(out, status.Counts)
	c.collectSteps(out, status.Steps)
	c.snapshots.collect(out, status)
	c.collectShadow(out, status)
	c.sinks.collect(out, status.Sinks)
	c.outboxes.collect(out, status.Outboxes)
	c.collectCutover(out, status.Cutover)
	for _, t := range status.Tasks {
		c.collectTask(out, t)
	}
}

type samples chan<- prometheus.Metric

func (out samples) add[N int | int64 | float64](m metric, value N, labels ...string) {
	for i, label := range labels {
		labels[i] = strings.ToValidUTF8(label, "?") // A step's label has the name of a file.
	}
	out <- prometheus.MustNewConstMetric(m.desc, m.kind, float64(value), labels...)
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (c *collector) collectInstance(out samples, status runtime.Status) {
	for _, state := range []runtime.State{
		runtime.Created, runtime.Starting, runtime.Restoring, runtime.Running, runtime.Stopping, runtime.Stopped, runtime.Failed,
	} {
		out.add(c.state, flag(state == status.State), string(state))
	}
	out.add(c.paused, flag(status.Paused))
	var outage time.Duration
	if since := status.KafkaUnreachableSince; !since.IsZero() {
		outage = time.Since(since)
	}
	out.add(c.unreachable, outage.Seconds())
	if bound := status.Bound; bound != nil {
		out.add(c.boundLeft, bound.InputLeft, "input")
		out.add(c.boundLeft, bound.InternalLeft, "internal")
		out.add(c.boundDrained, flag(bound.Drained))
	}
	out.add(c.stalled, len(status.Stalls))
	roles := map[runtime.Role]int{runtime.Active: 0, runtime.Standby: 0, runtime.Warmup: 0}
	for _, t := range status.Tasks {
		roles[t.Role]++
	}
	for role, count := range roles {
		out.add(c.tasks, count, string(role))
	}
}

func (c *collector) collectCommits(out samples, commits runtime.Commits) {
	buckets := map[float64]uint64{}
	for i, bound := range runtime.CommitBounds() {
		buckets[bound.Seconds()] = uint64(commits.Within[i])
	}
	out <- prometheus.MustNewConstHistogram(c.commitDuration.desc, uint64(commits.Succeeded+commits.Failed),
		commits.Duration.Seconds(), buckets)
	out.add(c.commitFailures, commits.Failed)
	out.add(c.throttled, commits.Throttled.Seconds())
	if !commits.Last.IsZero() {
		out.add(c.lastCommit, seconds(commits.Last.UnixMilli()))
	}
}

func seconds(millis int64) float64 { return float64(millis) / float64(time.Second.Milliseconds()) }

func (c *collector) collectCounts(out samples, counts taskstats.Totals) {
	var dropped, deadLettered int64
	for _, drop := range counts.Dropped {
		if drop.DeadLettered {
			out.add(c.stepDeadLettered, drop.Count, drop.Step, drop.Reason)
			deadLettered += drop.Count
		} else {
			out.add(c.stepDropped, drop.Count, drop.Step, drop.Reason)
			dropped += drop.Count
		}
	}
	out.add(c.processed, counts.Processed)
	out.add(c.dropped, dropped)
	out.add(c.deadLettered, deadLettered)
	for _, pending := range counts.Pending {
		out.add(c.stepPending, pending.Count, pending.Step)
	}
}

func (c *collector) collectShadow(out samples, status runtime.Status) {
	if status.Shadow == nil {
		return
	}
	out.add(c.muted, flag(status.Shadow.Muted), status.Shadow.Of)
	for _, table := range status.Shadow.WritingOut {
		out.add(c.writingOut, 1, table)
	}
	for output, count := range status.Counts.Muted {
		out.add(c.mutedRecords, count, output)
	}
	for table, count := range status.Counts.WrittenOut {
		out.add(c.writtenOut, count, table)
	}
}

func (c *collector) collectCutover(out samples, status runtime.CutoverStatus) {
	if status.Stage != "" {
		out.add(c.cutoverStage, 1, status.Stage)
	}
	if status.SilenceSeconds > 0 {
		out.add(c.cutoverSilence, status.SilenceSeconds)
	}
	if status.FencedBy != "" {
		out.add(c.fenced, 1, status.FencedBy)
	}
}

// collectSteps adds up the steps that share a label, as those of one line of code may.
func (c *collector) collectSteps(out samples, steps []taskstats.StepCounts) {
	received, forwarded := map[string]int64{}, map[string]int64{}
	for i, counts := range steps {
		received[c.steps[i]] += counts.Received
		forwarded[c.steps[i]] += counts.Forwarded
	}
	for step := range received {
		out.add(c.stepReceived, received[step], step)
		out.add(c.stepForwarded, forwarded[step], step)
	}
}

func (c *collector) collectTask(out samples, t runtime.TaskStatus) {
	group, partition := t.ID.Subtopology, strconv.Itoa(int(t.ID.Partition))
	if t.Role == runtime.Active {
		out.add(c.taskRunning, flag(t.Running), group, partition)
		out.add(c.taskProcessed, t.Processed, group, partition)
	}
	if t.Running {
		out.add(c.inputLag, t.InputLag, group, partition)
	}
	if t.StreamTime >= 0 {
		out.add(c.taskStreamTime, seconds(t.StreamTime), group, partition)
	}
	if len(t.Stores) == 0 {
		return
	}
	if t.RestoreLag >= 0 {
		out.add(c.restoreLag, t.RestoreLag, group, partition, string(t.Role))
	}
	out.add(c.taskDisk, t.DiskBytes, group, partition)
	for _, store := range t.Stores {
		if store.InMemory {
			out.add(c.storeRows, store.MemoryRows, group, partition, store.Name)
		} else {
			out.add(c.storeDisk, store.DiskBytes, group, partition, store.Name)
		}
	}
}
