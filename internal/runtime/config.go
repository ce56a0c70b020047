package runtime

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/kafka/assign"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime/recovery"
)

// Config is an application's settings, checked and with the defaults filled in.
// The options of package streams say what each means.
type Config struct {
	provision.Application
	Client []kgo.Opt
	Pebble func(*pebble.Options)
	Logger *zap.Logger
	// Tracing is nil unless records are traced.
	Tracing task.Tracing

	StateDir    string
	Workers     int
	MemoryBytes int
	AtLeastOnce bool
	// InputRate and RestoreRate are in records per second. Zero is no limit.
	InputRate, RestoreRate int
	Snapshots              recovery.SnapshotConfig

	Instance   string
	Tags       map[string]string
	Assignment assign.Config
	Assign     func(assign.Input) (assign.Assignment, error)

	CommitInterval, StartTimeout, ShutdownTimeout, StallTimeout time.Duration
	// MaintenanceInterval paces purges and checks of the topics.
	MaintenanceInterval, CleanupDelay time.Duration
	// Waits bounds how long inputs and upstream tasks hold time back.
	Waits watermark.Config
	// Until is nil unless the run is bounded.
	Until       *Until
	CloseAtStop bool

	OnState   func(State)
	OnRestore func(RestoreProgress)
}

func (c *Config) connect(ctx context.Context) (*cluster.Cluster, error) {
	return cluster.Connect(ctx, c.Client, c.StartTimeout, c.Logger)
}

// budget is the memory budget, split by use. What is not Pebble's lives on the Go
// heap, where garbage takes as much again, so the parts add up to less than the whole.
type budget struct {
	// pebble is the block cache, to which memtables and write buffers are charged.
	pebble int
	// decoded is the write-back caches.
	decoded int
	// uncommitted is the writes and output of one commit on every worker. As much
	// again may be on its way to Kafka.
	uncommitted int
	fetched     int
}

func splitBudget(total int) budget {
	return budget{pebble: total * 40 / 100, decoded: total * 20 / 100, uncommitted: total * 10 / 100, fetched: total * 8 / 100}
}

const fewestWriteBytes, mostWriteBytes = 256 << 10, 128 << 20

// allWriteBytes is what the databases together may keep outside their files. The rest of the cache stays free for blocks.
func (b budget) allWriteBytes() int { return b.pebble * 3 / 5 }

// writeBytes is the share of one of so many databases.
func (b budget) writeBytes(databases int) int {
	return min(max(b.allWriteBytes()/max(databases, 1), fewestWriteBytes), mostWriteBytes)
}

const defaultMemory = 256 << 20

// DefaultMemory returns the default budget: at most half of the cgroup's limit.
func DefaultMemory() int { return memoryWithin(os.ReadFile) }

func memoryWithin(read func(string) ([]byte, error)) int {
	files := []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}
	membership, _ := read("/proc/self/cgroup")
	for line := range strings.Lines(string(membership)) {
		// Outside a container, the limit may be on the process's group or any above it.
		if group, ok := strings.CutPrefix(strings.TrimSpace(line), "0::"); ok {
			for ; len(group) > 1; group, _, _ = strings.CutLast(group, "/") {
				files = append(files, "/sys/fs/cgroup"+group+"/memory.max")
			}
		}
	}
	memory := int64(defaultMemory)
	for _, file := range files {
		text, _ := read(file)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			memory = min(memory, max(limit/2, MinMemory))
		}
	}
	return int(memory)
}

// MinMemory is the smallest budget.
const MinMemory = 16 << 20
