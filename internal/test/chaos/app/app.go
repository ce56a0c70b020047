// Package app is the application that the fault harnesses run: a ledger of three stages, and families of steps that
// between them have every operator with state. It is a program of package batch, which says what it must give.
package app

import (
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/millrace/millrace/internal/test/chaos/audit"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/replay"
	"github.com/millrace/millrace/streams"
)

// addedPrefix starts the names of the steps that only a changed topology has.
const addedPrefix = "added-"

// Mode is what all the instances of a run have in common.
type Mode struct {
	// Families are those of [Families] that the ledger has as well.
	Families   []string
	Partitions int
	// Speed divides the application's timeouts and the faults' lengths. Virtual time can bear
	// short ones, which leave less idle polling to pay for. Zero is as one.
	Speed int

	AtLeastOnce bool
	// FirstProtocol holds the client to the transactions of Kafka 3.
	FirstProtocol bool
}

// Scaled returns a length of time at the run's speed.
func (m Mode) Scaled(d time.Duration) time.Duration { return d / time.Duration(max(m.Speed, 1)) }

// SessionTimeout is the application's.
func (m Mode) SessionTimeout() time.Duration { return m.Scaled(2 * time.Second) }

// TransactionTimeout outlasts a session, so that a zombie wakes in time to try its commit.
func (m Mode) TransactionTimeout() time.Duration { return 3 * m.SessionTimeout() }

// Instance is the settings of one process.
type Instance struct {
	Mode
	// Name is its client id and, if it is Static, its instance id.
	Name   string
	Static bool
	// Changed gives it the changed topology, which has more steps.
	Changed  bool
	Brokers  []string
	StateDir string
}

// Subject describes the application to its auditor.
func (m Mode) Subject() audit.Subject {
	p := newPlan(m)
	unchanged := len(p.steps)
	p.addition()
	s := audit.Subject{
		Program:    replay.Continuous{Steps: p.steps, Partitions: m.Partitions},
		Steps:      p.steps,
		Partitions: m.Partitions,
		Compared:   unchanged,
		FirstAdded: unchanged,
	}
	if m.AtLeastOnce {
		// A repeated record changes the other steps' results, which could not be told from a loss.
		s.Compared = len(newPlan(Mode{}).steps)
	}
	return s
}

func (in Instance) topology() (*streams.Topology, error) {
	subject := in.Subject()
	steps := subject.Steps
	if !in.Changed {
		steps = steps[:subject.FirstAdded]
	}
	return replay.Continuous{Steps: steps, Partitions: in.Partitions}.Topology(subject.ResultsTopic)
}

// New returns one instance of the application.
func New(in Instance, dial proxy.Dialer, log io.Writer, more ...streams.Option) (*streams.App, error) {
	built, err := in.topology()
	if err != nil {
		return nil, err
	}
	logger := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()),
		zapcore.Lock(zapcore.AddSync(log)), zap.InfoLevel))
	options := []streams.Option{
		streams.Brokers(in.Brokers...), streams.StateDir(in.StateDir), streams.Logger(logger),
		streams.ClientOptions(kgo.Dialer(dial), kgo.ClientID(in.Name)),
		streams.Workers(2), streams.MemoryBudget(32 << 20), streams.Standbys(1),
		// Low enough that a task warms up before it moves.
		streams.AcceptableLag(200),
		streams.SessionTimeout(in.SessionTimeout()), streams.TransactionTimeout(in.TransactionTimeout()),
		streams.CommitInterval(in.Scaled(400 * time.Millisecond)), streams.StartTimeout(time.Minute),
		streams.MaintenanceInterval(in.Scaled(8 * time.Second)), streams.CleanupDelay(in.Scaled(10 * time.Second)),
		// The cleaner reaches records within half a minute, and tombstones and markers within a full run.
		streams.InternalTopicConfig("segment.ms", "25000"), streams.InternalTopicConfig("min.cleanable.dirty.ratio", "0.1"),
		streams.InternalTopicConfig("delete.retention.ms", "60000"),
	}
	if in.Static {
		options = append(options, streams.InstanceID(in.Name))
	}
	if in.AtLeastOnce {
		options = append(options, streams.AtLeastOnce())
	}
	if in.FirstProtocol {
		options = append(options, streams.ClientOptions(kgo.MaxVersions(kversion.V3_9_0())))
	}
	return streams.New(audit.App, built, append(options, more...)...)
}
