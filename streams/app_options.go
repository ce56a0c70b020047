package streams

import (
	"errors"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/slogcore"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/runtime"
)

// Brokers gives the addresses, as host:port, by which to find the cluster. Each
// may be a list with commas. It is the one option that is required.
func Brokers(addresses ...string) Option {
	return setting(func(c *config) {
		for _, list := range addresses {
			c.brokers = append(c.brokers, strings.Fields(strings.ReplaceAll(list, ",", " "))...)
		}
	})
}

// Logger sets where the application logs. By default it logs nothing.
func Logger(logger *zap.Logger) Option {
	return required("Logger", logger == nil, func(c *config) { c.Logger = logger })
}

// Slog is [Logger] for package log/slog. The logger's handler chooses the level. Of the two options, the last given holds.
func Slog(logger *slog.Logger) Option {
	return required("Slog", logger == nil, func(c *config) { c.Logger = slogcore.Logger(logger.Handler()) })
}

// StateDir sets the directory under which state is kept, in a subdirectory named after
// the application. One process at a time may use that one. The default is
// "millrace" in the user's cache directory. Losing it costs only a restore.
func StateDir(path string) Option {
	return required("StateDir", path == "", func(c *config) { c.StateDir = path })
}

// Workers sets how many tasks run at once, which is also the instance's weight in
// the group. The default is GOMAXPROCS. Use more if functions wait on I/O.
func Workers(count int) Option {
	return within("Workers", count, 1, 1024, func(c *config) { c.Workers = count })
}

// MemoryBudget bounds, in bytes, the fetch buffers, caches, uncommitted work and
// Pebble's memory together. The default is 256 MiB, or half the cgroup's limit if
// that is less. The least is 16 MiB. Stores made with [InMemory] are outside it.
func MemoryBudget(bytes int) Option {
	return within("MemoryBudget", bytes, runtime.MinMemory, math.MaxInt, func(c *config) { c.MemoryBytes = bytes })
}

// AtLeastOnce turns transactions off. After a crash, records are then processed
// again on top of state that may already include them. An instance that freezes in
// the middle of a write can overwrite its successor's changelog records with older
// ones. docs/reference/guarantees.md has the cases.
func AtLeastOnce() Option { return setting(func(c *config) { c.AtLeastOnce = true }) }

// CommitInterval sets how often work is committed, and so becomes visible. The
// default is 100 ms. Longer is cheaper, since tables coalesce more updates. A full
// memory budget forces a commit sooner.
func CommitInterval(interval time.Duration) Option {
	return within("CommitInterval", interval, time.Millisecond, time.Hour, func(c *config) { c.CommitInterval = interval })
}

// TransactionTimeout bounds the writing of one commit. No transaction is open
// while records are processed, so slow functions need no more. The default is 10 s.
func TransactionTimeout(timeout time.Duration) Option {
	return within("TransactionTimeout", timeout, time.Second, 15*time.Minute, func(c *config) { c.TransactionTimeout = timeout })
}

// SessionTimeout sets how long an instance may be silent before its tasks go to
// others. One that restarts on the same state directory within it keeps them. The
// default is 10 s; brokers allow no less than 6 s unless told otherwise.
func SessionTimeout(timeout time.Duration) Option {
	return within("SessionTimeout", timeout, 100*time.Millisecond, 30*time.Minute, func(c *config) { c.SessionTimeout = timeout })
}

// StartTimeout sets how long Run waits for a first broker to answer. The default is 10 s.
func StartTimeout(timeout time.Duration) Option {
	return within("StartTimeout", timeout, 100*time.Millisecond, 24*time.Hour, func(c *config) { c.StartTimeout = timeout })
}

// ShutdownTimeout bounds how long Run takes to return once it must stop. The
// default is 25 s, inside Kubernetes' grace period.
func ShutdownTimeout(timeout time.Duration) Option {
	return within("ShutdownTimeout", timeout, 100*time.Millisecond, time.Hour, func(c *config) { c.ShutdownTimeout = timeout })
}

// StallTimeout sets how long one record may take before the watchdog logs its task,
// step and offset, and [App.Live] fails. The default is one minute.
func StallTimeout(timeout time.Duration) Option {
	return within("StallTimeout", timeout, 10*time.Millisecond, 24*time.Hour, func(c *config) { c.StallTimeout = timeout })
}

// MaintenanceInterval sets how often repartition topics are purged and topics are
// checked for changes, such as more partitions or a new match of a pattern. The
// default is 10 s.
func MaintenanceInterval(interval time.Duration) Option {
	return within("MaintenanceInterval", interval, 10*time.Millisecond, time.Hour, func(c *config) { c.MaintenanceInterval = interval })
}

// CleanupDelay sets how long the state of a task that has left stays on disk, in
// case the task comes back. The default is 10 minutes.
func CleanupDelay(delay time.Duration) Option {
	return within("CleanupDelay", delay, 0, math.MaxInt64, func(c *config) { c.CleanupDelay = delay })
}

// InputIdleAfter sets how long an input partition must have no new record before it stops
// holding back event time behind repartition topics. The default is one second.
func InputIdleAfter(quiet time.Duration) Option {
	return within("InputIdleAfter", quiet, time.Millisecond, 24*time.Hour, func(c *config) { c.Waits.IdleAfter = quiet })
}

// MaxUpstreamWait bounds how long event time and joins wait for an upstream task that leaves its input
// unread, for another producer's open transaction, or for rows that a table's step holds back. After that
// they go on, so records may be late and rows may be missed. The default, zero, waits for as long as it takes.
func MaxUpstreamWait(wait time.Duration) Option {
	return within("MaxUpstreamWait", wait, 0, math.MaxInt64, func(c *config) { c.Waits.MaxWait = wait })
}

// ReplicationFactor sets the replication of internal topics whose step has no
// [StepReplicationFactor]. The default is the broker's.
func ReplicationFactor(factor int) Option {
	return within("ReplicationFactor", factor, 1, 1000, func(c *config) { c.Defaults.Replication = int16(factor) })
}

// InternalTopicConfig sets a Kafka topic config on every internal topic that the
// application creates, beneath [ChangelogConfig] and [RepartitionConfig].
func InternalTopicConfig(name, value string) Option {
	return required("InternalTopicConfig", name == "", func(c *config) { c.Defaults.Configs[name] = value })
}

// AcceptChanges lets Run deploy changes to the topology that it would refuse, because
// they orphan or misread state. Each is named as in Run's error, or by package
// admin's Check: "removed:counts". Nothing is converted or deleted. Take a name out
// once it is deployed, or it also accepts the next such change to that store.
//
// A cut-over also takes from here the names in its refusals of a shadow that may lack records.
func AcceptChanges(names ...string) Option {
	var errs []error
	for _, name := range names {
		errs = append(errs, provision.CheckChangeName(name))
	}
	return checked(errors.Join(errs...), func(c *config) { c.Accepted = append(c.Accepted, names...) })
}

// ClientOptions passes options to every franz-go client that the application
// makes: for a dialer, hooks, compression, or Kerberos. Those that exactly-once
// rests on are overridden. Of the consumer options, kgo.Rack reads from followers in
// that rack, and kgo.DisableFetchSessions does as it says. The rest have no effect,
// and must not name a group or a topic.
func ClientOptions(options ...kgo.Opt) Option {
	return setting(func(c *config) { c.escape = append(c.escape, options...) })
}

// PebbleOptions lets tune change the options of each task's database before it
// opens. The write-ahead log stays off, and the comparer must stay as it is.
func PebbleOptions(tune func(*pebble.Options)) Option {
	return required("PebbleOptions", tune == nil, func(c *config) { c.Pebble = tune })
}
