package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// simulation is the world of kfake and goroutines, in a synctest bubble. It
// never compacts: kfake drops abort markers but still lists their transactions, so
// a reader would skip all that their producers commit afterwards.
type simulation struct {
	cluster *kfake.Cluster
	network *proxy.Network
	// turn lets one goroutine at a time wait for the others to rest.
	turn chan struct{}
}

func newSimulation(t *testing.T, seed uint64, options ...kfake.Opt) *simulation {
	virtual := new(kfake.VirtualNetwork)
	s := &simulation{turn: make(chan struct{}, 1)}
	s.cluster = kafkatest.Fake(t, append(options, kfake.NumBrokers(2), kfake.Ports(9001, 9002), kfake.ListenFn(virtual.Listen))...)
	// Without latency a commit would take no time, and nothing could come between its steps.
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	s.network = &proxy.Network{Brokers: s.cluster.ListenAddrs(), Dial: virtual.DialContext, Latency: func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return time.Duration(1+random.IntN(8)) * time.Millisecond
	}}
	t.Cleanup(func() { time.Sleep(time.Second) }) // A closed client may still be pausing after a dial.
	return s
}

// atRest calls do while nothing else in the bubble runs.
func (s *simulation) atRest(do func()) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	synctest.Wait()
	do()
}

// KillBroker puts a broker out of reach, and then moves leaders and coordinators.
func (s *simulation) KillBroker(_ context.Context, broker int, down time.Duration, links []*proxy.Link) error {
	for _, link := range links {
		_, reconnect := link.Cut(s.network.Brokers[broker])
		defer reconnect()
	}
	time.Sleep(down)
	s.cluster.ShufflePartitionLeaders()
	s.cluster.RehashCoordinators()
	time.Sleep(down / 2) // The others find out before the broker is back.
	return nil
}

// SetQuota has the link throttle, since kfake only stores quotas.
func (s *simulation) SetQuota(_ context.Context, _ string, link *proxy.Link, bytesPerSecond int) error {
	link.Quota.Store(int64(bytesPerSecond))
	return nil
}

func (s *simulation) Start(_ string, in instance.Settings, mode any, link *proxy.Link, log *os.File) (fleet.Process, error) {
	p := &goroutine{world: s, stateDir: in.StateDir, link: link, log: log, ended: make(chan struct{})}
	var err error
	p.app, err = app.New(mode.(app.Mode), in, p.dial, p, streams.PebbleOptions(tunePebble))
	if err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(p.ended)
		p.err = p.app.Run(ctx)
		fmt.Fprintf(p, "ended with %v, having dropped %+v\n", p.err, p.app.Status().Counts.Dropped)
	}()
	return p, nil
}

func tunePebble(o *pebble.Options) {
	o.FS = unsynced{o.FS}
	o.MemTableSize = 128 << 10 // Each flush clears a new one.
	// After a failure Pebble is paused with its lock held. A second background job
	// that waited for that lock would keep the bubble's time from moving.
	o.DisableAutomaticCompactions = true
	o.DisableTableStats = true
	o.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
}

// unsynced saves the waits for the disk, which only a power cut would need.
type unsynced struct{ vfs.FS }

func (u unsynced) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := u.FS.Create(name, category)
	if err != nil {
		// The failure comes at an instant of its own. A worker that was inside Pebble
		// then would wait for the lock of the pause, and so stop the bubble's time.
		time.Sleep(time.Microsecond)
	}
	return unsyncedFile(file, err)
}

func (u unsynced) OpenDir(name string) (vfs.File, error) { return unsyncedFile(u.FS.OpenDir(name)) }

type noSync struct{ vfs.File }

func unsyncedFile(file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return noSync{file}, nil
}

func (noSync) Sync() error     { return nil }
func (noSync) SyncData() error { return nil }

// goroutine stands in for a process.
type goroutine struct {
	world    *simulation
	app      *streams.App
	stateDir string
	link     *proxy.Link
	log      io.Writer
	cancel   context.CancelFunc
	killed   atomic.Bool
	ended    chan struct{}
	err      error
}

// dial hangs in a process that is dead, whose retries would cost more than its life.
func (p *goroutine) dial(ctx context.Context, network, broker string) (net.Conn, error) {
	if p.killed.Load() {
		select {
		case <-ctx.Done():
		case <-p.ended:
		}
	}
	return p.link.DialContext(ctx, network, broker)
}

// Write logs for as long as the process would have lived.
func (p *goroutine) Write(text []byte) (int, error) {
	if p.killed.Load() {
		return len(text), nil
	}
	return p.log.Write(text)
}

func (p *goroutine) Wait() error {
	<-p.ended
	return p.err
}

func (p *goroutine) Stop() { p.cancel() }

// Kill cuts the application off for good and copies its files, so that nothing
// that it does while it winds down is ever seen.
func (p *goroutine) Kill() (image string, err error) {
	p.world.atRest(func() {
		p.killed.Store(true)
		p.link.Cut(p.world.network.Brokers...)
		image = p.stateDir + "+"
		err = copyState(p.stateDir, image)
	})
	p.cancel()
	return image, err
}

// copyState links Pebble's tables, which never change, and copies the other files.
func copyState(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		source, target := filepath.Join(from, path), filepath.Join(to, path)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(target, 0o700)
		case filepath.Ext(path) == ".sst":
			return os.Link(source, target)
		}
		data, err := os.ReadFile(source)
		return errors.Join(err, os.WriteFile(target, data, 0o600))
	})
}

// Freeze cannot halt goroutines, but nothing that they send arrives until the thaw.
func (p *goroutine) Freeze() func() { return p.link.Stall() }

func (p *goroutine) Dump() { fmt.Fprintf(p, "%+v\n", p.app.Status()) }
