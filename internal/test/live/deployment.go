package live

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/live/release"
	"github.com/millrace/millrace/streams"
)

const (
	instances = 2

	restoredFromSnapshot = "downloaded a snapshot"
)

// deployment is the instances of one release, and the faults that they suffer for as long as they run.
type deployment struct {
	settings release.Settings
	fleet    *fleet.Fleet
	// stopFaults returns once the faults in progress have ended.
	stopFaults func()
}

// deploy starts a release, and returns when it has caught up with the input.
func (r *run) deploy(ctx context.Context, settings release.Settings) (*deployment, error) {
	id := settings.Release.ID()
	seed := r.Seed<<16 + uint64(settings.Release.Number)
	d := &deployment{settings: settings}
	d.fleet = r.faults.NewFleet(fleet.Config{
		App: id, Seed: seed, Instances: instances, Program: r.Program,
		Settings: func(*fleet.Member) any {
			own := settings
			own.Snapshots = filepath.Join(r.Dir, "snapshots")
			own.Seed = rand.Uint64()
			return own
		},
		// A cut-over refuses a group with two topologies, and lost offsets keep the whole group down.
		Kinds: fleet.Kinds("changed topology", "lost offsets"),
		// A release that has been fenced never catches up. The audit finds any other that does not.
		CatchUp:      func(context.Context) error { return nil },
		ExpectedExit: func(m *fleet.Member) bool { return m.Said(streams.ErrFenced.Error()) > 0 },
	})
	if err := d.fleet.Start(ctx); err != nil {
		return nil, err
	}
	dealing, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		r.operator.pacer.inflict(dealing, d.fleet, rand.New(rand.NewPCG(seed, 0)))
	}()
	d.stopFaults = func() {
		cancel()
		<-ended
	}
	r.deployments = append(r.deployments, d)

	waiting, stopWaiting := fleet.WithWaitLimit(ctx)
	defer stopWaiting()
	return d, r.topics.awaitCommitted(waiting, id)
}

func (d *deployment) retire(ctx context.Context) error {
	d.stopFaults()
	return d.fleet.Retire(ctx)
}

// countInLogs returns how often the instances have logged some words.
func countInLogs(dir, words string) (count int, err error) {
	logs, err := filepath.Glob(filepath.Join(dir, "release*.log"))
	for _, log := range logs {
		text, readErr := os.ReadFile(log)
		err = errors.Join(err, readErr)
		count += bytes.Count(text, []byte(words))
	}
	return count, err
}
