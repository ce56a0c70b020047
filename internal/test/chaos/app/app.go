// Package app is the application that the fault harnesses run: a ledger of three stages, and families of steps that
// between them have every operator with state. It is a program of package batch, which says what it must give.
package app

import (
	"io"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/test/chaos/audit"
	"github.com/millrace/millrace/internal/test/chaos/instance"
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
	Speed      instance.Speed

	AtLeastOnce bool
	// FirstProtocol holds the client to the transactions of Kafka 3.
	FirstProtocol bool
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

func (m Mode) topology(changed bool) (*streams.Topology, error) {
	subject := m.Subject()
	steps := subject.Steps
	if !changed {
		steps = steps[:subject.FirstAdded]
	}
	return replay.Continuous{Steps: steps, Partitions: m.Partitions}.Topology(subject.ResultsTopic)
}

// New returns one instance of the application.
func New(mode Mode, in instance.Settings, dial proxy.Dialer, log io.Writer, more ...streams.Option) (*streams.App, error) {
	built, err := mode.topology(in.Changed)
	if err != nil {
		return nil, err
	}
	options := in.Options(dial, log)
	if mode.FirstProtocol {
		options = append(options, streams.ClientOptions(kgo.MaxVersions(kversion.V3_9_0())))
	}
	return streams.New(in.App, built, append(options, more...)...)
}
