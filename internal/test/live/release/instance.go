package release

import (
	"io"
	"time"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/flaky"
	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/streams"
)

// Settings is what one process of a release needs, beside what every fault harness gives it.
type Settings struct {
	Release Release
	Output  string
	// Shadows is the application that the release is to take over from, if any.
	Shadows string
	// Snapshots is the directory of the bucket, or nothing for no snapshots. Seed chooses the bucket's faults.
	Snapshots string
	Seed      uint64
}

// FlakyBucket returns a bucket in a directory that fails, hangs and returns damaged bytes now and then.
func FlakyBucket(dir string, seed uint64) *streams.Bucket {
	faults := flaky.Faults{Fail: 0.05, Hang: 0.01, HangFor: 2 * time.Second, Corrupt: 0.01}
	return (*streams.Bucket)(objectstore.NewBucket(flaky.New(objectstore.Dir(dir), seed, faults), dir))
}

// New returns one instance of a release.
func New(s Settings, in instance.Settings, dial proxy.Dialer, log io.Writer, more ...streams.Option) (*streams.App, error) {
	topology, err := s.Release.Topology(s.Output)
	if err != nil {
		return nil, err
	}
	options := in.Options(dial, log)
	if s.Shadows != "" {
		options = append(options, streams.Shadow(s.Shadows))
	}
	if s.Snapshots != "" {
		options = append(options, streams.Snapshots(FlakyBucket(s.Snapshots, s.Seed)), streams.SnapshotInterval(3*time.Second))
	}
	return streams.New(in.App, topology, append(options, more...)...)
}
