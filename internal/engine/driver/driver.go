// Package driver runs a topology's tasks over logs in memory, on one goroutine
// and with a clock that only its caller moves.
package driver

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// Config sets up a [Driver].
type Config struct {
	App string
	// Partitions is the size of each topic that Topics leaves out.
	Partitions int32
	Topics     map[string]int32
	Start      time.Time
	// CommitEvery is how many records a task takes between commits.
	CommitEvery    int
	CacheBytes     int
	MaxRecordBytes int
	// Shuffle, if set, picks which task runs next and for how long.
	Shuffle *rand.Rand
	// CallWait is how long to wait for asynchronous calls. Zero leaves them running.
	CallWait time.Duration
	// LeaveCalls keeps all but AwaitCalls from waiting.
	LeaveCalls bool
	// Muted and WriteOut are given to each task as it starts. WriteOut may be nil. See [Driver.Unmute].
	Muted    bool
	WriteOut func(topology.Task) *task.WriteOut
}

// Driver is a shell around tasks. After an error it does no more work.
type Driver struct {
	config Config
	layout *topology.Layout
	engine *bytestore.Engine
	stats  *taskstats.Stats
	now    time.Time
	topics map[string]*topic
	// runners starts with the tasks of the global tables.
	runners []*runner
	globals int
	woken   chan struct{}
	err     error

	sinkTopics *sinkTopics
	watermarks *watermark.Exchange
	// resolver is nil if no topic needs a watermark. Otherwise polled are the topics that it follows.
	resolver *watermark.Resolver
	polled   map[string]int32
	// changed says that a log, an offset or the wall clock has moved since the last poll.
	changed bool
}

// idleAfter is the default of the runtime.
const idleAfter = time.Second

const blockCacheBytes = 1 << 20

// maxLoopRecords ends a topology that feeds itself without end.
const maxLoopRecords = 5_000_000

// New starts every task of a plan.
func New(plan *topology.Plan, config Config) (*Driver, error) {
	if err := topology.CheckName("application id", config.App); err != nil {
		return nil, err
	}
	existing := map[string]int32{}
	inputs, outputs := plan.UserTopics()
	for _, name := range slices.Concat(inputs, outputs) {
		existing[name] = config.Partitions
	}
	maps.Copy(existing, config.Topics)
	layout, err := plan.Layout(config.App, existing)
	if err != nil {
		return nil, err
	}
	d := &Driver{
		config: config, layout: layout, now: config.Start, stats: taskstats.New(zap.NewNop()),
		engine: bytestore.NewEngine(bytestore.Config{CacheBytes: blockCacheBytes, FS: vfs.NewMem()}),
		topics: map[string]*topic{}, woken: make(chan struct{}, 1), sinkTopics: newSinkTopics(),
	}
	for _, internal := range layout.Internal {
		existing[internal.Name] = internal.Partitions
	}
	for name, partitions := range existing {
		d.addTopic(name, partitions)
	}
	for _, global := range []bool{true, false} {
		for _, g := range plan.Subtopologies {
			for p := int32(0); g.Global == global && p < layout.TaskCount(g); p++ {
				spec := layout.Task(g, p)
				d.runners = append(d.runners, &runner{driver: d, spec: spec, committed: make([]task.Offset, len(spec.Inputs))})
			}
		}
		if global {
			d.globals = len(d.runners)
		}
	}
	if err := d.Restart(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close releases the tasks and their stores.
func (d *Driver) Close() (err error) {
	if d.engine == nil {
		return nil
	}
	for _, r := range d.runners {
		err = errors.Join(err, r.close())
	}
	d.engine.Close()
	d.engine = nil
	d.err = errors.New("the driver is closed")
	return err
}

// Layout returns the topology's real topics.
func (d *Driver) Layout() *topology.Layout { return d.layout }

// Now returns the wall clock.
func (d *Driver) Now() time.Time { return d.now }

// Totals returns what has been committed so far.
func (d *Driver) Totals() taskstats.Totals { return d.stats.Totals() }

// Restart drops all that is not committed, and every store, as the loss of a
// machine would. It rebuilds the stores from their changelogs, and carries on.
func (d *Driver) Restart() error {
	if d.engine == nil {
		return d.err
	}
	d.err = nil
	d.each(func(r *runner) error { return r.close() })
	d.watermarks = watermark.NewExchange()
	d.resolver = watermark.NewResolver(d.layout, watermark.Config{IdleAfter: idleAfter})
	if d.resolver != nil {
		d.polled = d.resolver.Topics()
	}
	d.each((*runner).rebuild)
	return d.Run()
}

func (d *Driver) each(do func(*runner) error) {
	for i := 0; i < len(d.runners) && d.err == nil; i++ {
		d.err = do(d.runners[i])
	}
}

// Run works until every committed record is processed, or waits for the clock.
func (d *Driver) Run() error {
	if d.config.LeaveCalls {
		return d.AwaitCalls(math.MaxInt)
	}
	return d.AwaitCalls(0)
}

// AwaitCalls is Run, which leaves no more than so many asynchronous calls running.
func (d *Driver) AwaitCalls(running int) error {
	for looped := 0; d.err == nil; {
		done := d.takeTurns()
		// A shuffled run polls at random moments, as the runtime's poller would.
		wantsPoll := done == 0 || d.config.Shuffle == nil || d.config.Shuffle.IntN(2) == 0
		if wantsPoll && d.poll() {
			done++
		}
		if done == 0 && !d.awaitCall(running) {
			break
		}
		looped += done
		if looped > maxLoopRecords {
			d.err = fmt.Errorf("the topology is still busy after %d records: pipe fewer at once, or look for a topic that feeds itself",
				maxLoopRecords)
		}
	}
	return d.err
}

// takeTurns gives each task a turn, and returns a measure of the work done.
func (d *Driver) takeTurns() (total int) {
	order := d.runners
	if shuffle := d.config.Shuffle; shuffle != nil {
		order = slices.Clone(order)
		local := order[d.globals:]
		shuffle.Shuffle(len(local), func(i, j int) { local[i], local[j] = local[j], local[i] })
	}
	for _, r := range order {
		for turns := d.turns(r); turns > 0 && d.err == nil; turns-- {
			var worked bool
			worked, d.err = r.step()
			if !worked {
				break
			}
			total++
		}
	}
	return total
}

func (d *Driver) turns(r *runner) int {
	switch {
	case r.spec.Subtopology.Global:
		return maxLoopRecords
	case d.config.Shuffle != nil:
		return 1 << d.config.Shuffle.IntN(8)
	default:
		return 1
	}
}

// awaitCall reports whether a task has asked for a tick, as when a call finishes.
func (d *Driver) awaitCall(running int) bool {
	if d.err != nil {
		return false
	}
	select {
	case <-d.woken:
	default:
		for _, r := range d.runners {
			running -= r.activeCalls()
		}
		if d.config.CallWait == 0 || running >= 0 {
			return false
		}
		select {
		case <-d.woken:
		case <-time.After(d.config.CallWait):
			d.err = fmt.Errorf("an asynchronous call has not returned in %v", d.config.CallWait)
			return false
		}
	}
	d.each((*runner).tick)
	return true
}

// Commit commits every task, and then whatever that leads to downstream.
func (d *Driver) Commit() error {
	for again := true; again && d.Run() == nil; {
		again = false
		d.each(func(r *runner) error {
			committed, err := r.commit()
			again = again || committed
			return err
		})
	}
	return d.err
}

// Advance moves the wall clock, and runs all that was waiting for it.
func (d *Driver) Advance(by time.Duration) error {
	if err := d.Commit(); err != nil {
		return err
	}
	d.now = d.now.Add(by)
	d.changed = true
	// A sweep or a replay goes on at the next tick, and what it sends needs a tick at each repartition in turn.
	for range 2*len(d.layout.Repartitions) + 2 {
		d.each((*runner).tick)
		if err := d.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// Stores returns the typed store of the given name in each partition.
func (d *Driver) Stores(name string) (stores []any, err error) {
	if d.engine == nil {
		return nil, d.err
	}
	var known []string
	for _, r := range d.runners {
		for _, def := range r.spec.Subtopology.Stores {
			known = append(known, def.Name)
			if def.Name == name && r.task != nil {
				stores = append(stores, r.task.Inspect(def))
			}
		}
	}
	if stores == nil {
		slices.Sort(known)
		return nil, fmt.Errorf("the topology has no store %q: its stores are %q", name, slices.Compact(known))
	}
	return stores, nil
}

func (d *Driver) globalStore(def *topology.Store) *bytestore.Store {
	r := d.runners[slices.IndexFunc(d.runners, func(r *runner) bool { return r.spec.Subtopology == def.Owner.Subtopology })]
	return r.state.Stores()[slices.Index(r.spec.Subtopology.Stores, def)]
}
