package taskstats

import "time"

// SinkCounts is what the tasks of one process have done for a sink outside Kafka.
type SinkCounts struct {
	// Records and Batches are those that the sink has confirmed. A batch with no records does not count.
	Records, Batches, Retries int64
	// Failing is the number of partitions that have not been written since a failure.
	Failing int
	// FailingLag is the lag of those partitions, as of their last failures.
	FailingLag  int64
	LastError   string
	LastErrorAt time.Time
}

// SinkReporter is one task's access to its sink's counts. One goroutine at a time may use it.
type SinkReporter struct {
	stats *Stats
	name  string
	// failing and lag are the task's part of the counts.
	failing int
	lag     int64
}

// Sink returns a reporter for one task of the sink of a name.
func (s *Stats) Sink(name string) *SinkReporter { return &SinkReporter{stats: s, name: name} }

// SinkCounts returns the counts so far of the sink of a name.
func (s *Stats) SinkCounts(name string) SinkCounts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sinks[name]
}

func (r *SinkReporter) update(failing int, lag int64, change func(*SinkCounts)) {
	r.stats.mu.Lock()
	defer r.stats.mu.Unlock()
	counts := r.stats.sinks[r.name]
	change(&counts)
	counts.Failing += failing - r.failing
	counts.FailingLag += lag - r.lag
	r.failing = failing
	r.lag = lag
	r.stats.sinks[r.name] = counts
}

// Wrote counts a batch that the sink has confirmed.
func (r *SinkReporter) Wrote(records int) {
	r.update(0, 0, func(c *SinkCounts) {
		c.Records += int64(records)
		c.Batches += int64(min(records, 1))
	})
}

// Failed counts a failure that will be retried.
func (r *SinkReporter) Failed(err error, at time.Time, lag int64) {
	r.update(1, lag, func(c *SinkCounts) {
		c.Retries++
		c.LastError = err.Error()
		c.LastErrorAt = at
	})
}

// Close ends the task's part in the number of failing partitions.
func (r *SinkReporter) Close() { r.update(0, 0, func(*SinkCounts) {}) }
