package nexmark

// The systems.
const (
	Millrace = "millrace"
	Flink    = "flink"
)

// Flink's state backends.
const (
	Heap    = "heap"
	RocksDB = "rocksdb"
)

// The settings that both systems share.
const (
	partitions   = 8
	workers      = 2
	commitMillis = 1000
)

// Job is one run of a query by a subject: cmd/subject for Millrace, or java/FlinkSubject.java.
type Job struct {
	Query string
	// ID names the consumer group, and starts the names of the run's topics and transactions.
	ID, Broker            string
	Events, Results       string
	Workers, CommitMillis int
	// Dir is for state and checkpoints. The subject runs until StopFile exists.
	Dir, StopFile string
	// The table of q13 is in a topic for Millrace, and in a file for Flink.
	Side, SideFile string

	// Profile, if set, is where Millrace writes a CPU profile.
	Profile string

	// The rest is for Flink alone.
	Backend string
	Flink   SQL
	// Flink creates DrainedFile once it has read so many Records, and then completed a checkpoint.
	Records     int
	DrainedFile string
}
