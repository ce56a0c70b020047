package replay

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// idlePause is longer than a partition needs to go idle.
const idlePause = 2 * time.Second

// restartsPerRun is about how many restarts a run has of each kind, and pausesPerRun how many pauses.
const (
	restartsPerRun = 1
	pausesPerRun   = 3
)

var errCrash = errors.New("a crash that the harness asked for")

// Run runs a case in the test driver. It returns nil if the results are those of the batch computation and no record was late.
// Its error is for a case of which the rule says nothing.
func Run(c Case) (*Difference, error) {
	expected, err := c.expected()
	if err != nil {
		return nil, err
	}
	r := &run{Case: c, rng: rand.New(rand.NewPCG(c.Seed, 1))}
	r.app, err = build(c.Program, c.OnDisk, "", r.fault)
	if err != nil {
		return nil, err
	}
	var difference *Difference
	err = r.tester.catch(func() {
		r.play()
		difference = compare(expected, r.read(), r.driver.Counts())
	})
	if err != nil {
		difference = &Difference{Step: -1, Err: err}
	}
	if difference != nil {
		difference.Schedule = r.schedule
	}
	return difference, nil
}

// run is a case in the driver. One goroutine owns it.
type run struct {
	Case
	rng    *rand.Rand
	app    *application
	tester tester
	driver *testutil.Driver
	// schedule tells what has been done so far.
	schedule []string
	// While crashing is set, fault fails once it has been called untilCrash times.
	crashing   bool
	untilCrash int
}

func (r *run) fault() error {
	r.untilCrash--
	if r.crashing && r.untilCrash < 0 {
		return errCrash
	}
	return nil
}

func (r *run) play() {
	options := []testutil.DriverOption{testutil.Partitions(r.Partitions), testutil.CommitEvery(r.CommitEvery)}
	if r.Shuffle {
		options = append(options, testutil.ShuffleTasks(r.Seed))
	}
	if r.OnDisk {
		options = append(options, testutil.CacheBytes(0))
	}
	r.driver = testutil.NewDriver(&r.tester, r.app.topology, options...)
	global, input := r.split()
	if len(global) > 0 {
		r.queue(global)
		r.commit()
	}
	if r.Feed == Backlog {
		r.send([][]batch.Input{append(input, r.wave(0)...)}, false)
	} else {
		r.send(r.bursts(input), r.Pauses)
		r.send([][]batch.Input{r.wave(0)}, false)
	}
	for number := 1; number < waves(r.Steps); number++ {
		r.driver.Commit()
		r.send([][]batch.Input{r.wave(number)}, false)
	}
	r.pause()
}

func (r *run) commit() {
	r.schedule = append(r.schedule, "commit")
	r.driver.Commit()
}

func (r *run) pause() {
	r.schedule = append(r.schedule, "pause")
	r.driver.Advance(idlePause)
}

func (r *run) restart() {
	r.schedule = append(r.schedule, "restart")
	r.driver.Restart()
}

// bursts cuts the input into the parts that are sent at once.
func (r *run) bursts(input []batch.Input) [][]batch.Input {
	if r.Feed.skews() {
		input = r.skew(input)
	}
	var bursts [][]batch.Input
	for len(input) > 0 {
		size := 1
		if r.Feed != Live {
			size = min(len(input), 1+r.rng.IntN(12))
		}
		bursts = append(bursts, input[:size])
		input = input[size:]
	}
	return bursts
}

// skew reorders the input so that each partition takes its records at a pace of its own.
func (r *run) skew(input []batch.Input) []batch.Input {
	var pace, order []int
	for range len(r.Steps) * r.Partitions {
		pace = append(pace, 1<<r.rng.IntN(8))
	}
	for i := range input {
		order = append(order, i)
	}
	due := func(i int) int {
		partition := partitionOf(input[i].Key, r.Partitions)
		if r.Feed == SkewedTopics {
			partition += input[i].Source * r.Partitions
		}
		return i * pace[partition]
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(due(a), due(b)) })
	var skewed []batch.Input
	for _, i := range order {
		skewed = append(skewed, input[i])
	}
	return skewed
}

// send has each burst processed in turn, with random commits, restarts and pauses.
func (r *run) send(bursts [][]batch.Input, pauses bool) {
	// Every chance is drawn whether or not it is used, so that a run without one kind of event is otherwise the same.
	sometimes := func(times int) bool { return r.rng.IntN(len(bursts)) < times }
	for _, burst := range bursts {
		r.queue(burst)
		r.crashing = sometimes(restartsPerRun) && r.Restarts
		r.untilCrash = r.rng.IntN(1 + len(burst)*len(r.Steps))
		// With no records, this only processes the queue, and commits no more than CommitEvery does. The first step is a source.
		err := r.driver.TryPipeRecords(r.app.input(0))
		r.crashing = false
		if err != nil && !errors.Is(err, errCrash) {
			r.tester.Fatalf("%v", err)
		}
		if err != nil {
			r.schedule = append(r.schedule, "crash")
		}
		if sometimes(restartsPerRun) && r.Restarts || err != nil {
			r.restart()
		}
		if r.rng.IntN(5) == 0 && r.Commits {
			r.commit()
		}
		if sometimes(pausesPerRun) && pauses {
			r.pause()
		}
	}
}

// queue sends records. The schedule shows the partition of each, after its source.
func (r *run) queue(input []batch.Input) {
	var texts []string
	for _, in := range input {
		if !isSentinel(in.Key) {
			texts = append(texts, fmt.Sprintf("#%d/%d:%v", in.Source, partitionOf(in.Key, r.Partitions), in.Record))
		}
		r.driver.Queue(r.app.input(in.Source), record{Key: in.Key, Value: in.Value, Time: time.UnixMilli(in.Time), NullValue: in.Deleted})
	}
	if len(texts) < len(input) {
		texts = append(texts, "sentinels")
	}
	r.schedule = append(r.schedule, fmt.Sprint("send ", texts))
}

// read returns each step's output, without the sentinels.
func (r *run) read() [][]batch.Record {
	outputs := make([][]batch.Record, len(r.Steps))
	for i, step := range r.app.steps {
		switch step.shape {
		case batch.AStream, batch.ATable:
			for _, got := range r.driver.Read(r.app.output(i)) {
				outputs[i] = appendResult(outputs[i], got.Key, got.Value, got.Time, got.NullValue)
			}
		case batch.AWindowed:
			for _, got := range r.driver.Read(r.app.windowedOutput(i)) {
				outputs[i] = appendResult(outputs[i], windowKey(got.Key), got.Value, got.Time, got.NullValue)
			}
		}
	}
	return outputs
}

func windowKey(w streams.Windowed[string]) string {
	return batch.WindowKey(w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
}

func appendResult(results []batch.Record, key string, value int64, at time.Time, deleted bool) []batch.Record {
	if isSentinel(key) {
		return results
	}
	return append(results, batch.Record{Key: key, Value: value, Time: at.UnixMilli(), Deleted: deleted})
}

// tester stands in for a test, so that a driver's failure ends only its own case.
type tester struct{ cleanups []func() }

// fatal is what Fatalf panics with.
type fatal struct{ error }

// Helper implements [testutil.TB].
func (*tester) Helper() {}

// Cleanup implements [testutil.TB].
func (t *tester) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// Fatalf implements [testutil.TB].
func (*tester) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }

// catch runs f and then the clean-ups, and returns their failures.
func (t *tester) catch(f func()) error {
	err := recovered(f)
	for _, cleanup := range t.cleanups {
		err = errors.Join(err, recovered(cleanup))
	}
	return err
}

func recovered(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case fatal:
			err = cause.error
		default:
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	f()
	return nil
}
