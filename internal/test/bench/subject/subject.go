// Package subject is the Go side of the benchmark: a process that runs jobs with
// Millrace or with bare franz-go. ../java/Subject.java is the other side.
//
// Package meter describes how a subject gets its jobs and reports on them.
//
// Only package bench and its commands call it.
package subject

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"time"

	"github.com/millrace/millrace/internal/test/bench/meter"
	"github.com/millrace/millrace/streams"
)

// The settings that every system shares.
const (
	CommitInterval = 100 * time.Millisecond
	// Window is the size of the tumbling, hopping and sliding windows, and Advance how often a hopping one begins.
	Window  = time.Minute
	Advance = 10 * time.Second
	// Gap is the silence that ends a session.
	Gap = 30 * time.Second
	// Grace is that of all windows and sessions.
	Grace = 5 * time.Second
	// JoinWindow and LongJoinWindow are how far apart partners may be.
	JoinWindow     = 10 * time.Second
	LongJoinWindow = 5 * time.Minute
	JoinGrace      = 10 * time.Second
)

// Job is one run of an application.
type Job struct {
	Topology, Variant  string
	Brokers, ID, Dir   string
	In, Other, Out     string
	Workers, BudgetMiB int
	// Records is how many records the run must process, counting repartition topics.
	Records int64
	// Seconds, if set, ends the run early.
	Seconds float64
	// Settle keeps the application up after its last record, until it has finished compacting.
	Settle bool
	// Profile, if set, is where a Go subject writes a CPU profile, and beside it one of the heap.
	Profile string
	// Bucket, if set, is a directory for snapshots. SnapshotSeconds is their interval, unless it is zero.
	Bucket          string
	SnapshotSeconds float64
	// LeaveSnapshots keeps the application up until the bucket has all of its state.
	LeaveSnapshots bool
}

// The variants of a job.
const (
	// Bare is franz-go with no Millrace.
	Bare = "bare"
	// Combined counts before the repartition.
	Combined = "combined"
	// Metered has its Prometheus metrics scraped.
	Metered = "metered"
	// FromSnapshot restores its table from a bucket.
	FromSnapshot = "snapshot"
)

// Serve runs jobs until its input ends.
func Serve(jobs io.Reader, reports io.Writer) error { return meter.Serve(jobs, reports, Job.run) }

func (j Job) run(begin func()) (time.Duration, error) {
	stopProfile, err := j.startProfile()
	if err != nil {
		return 0, err
	}
	run := j.runMillrace
	if j.Variant == Bare {
		run = j.runBare
	}
	// The limit that docs/operations/deployment.md advises.
	debug.SetMemoryLimit(int64(j.BudgetMiB*5/4+48) << 20)
	begin()
	took, err := run()
	return took, errors.Join(err, stopProfile())
}

func (j Job) startProfile() (stop func() error, err error) {
	if j.Profile == "" {
		return func() error { return nil }, nil
	}
	file, err := os.Create(j.Profile)
	if err != nil {
		return nil, err
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, pprof.StartCPUProfile(file)
}

func (j Job) profileHeap() {
	var profile bytes.Buffer
	if err := errors.Join(pprof.WriteHeapProfile(&profile), os.WriteFile(j.Profile+".heap", profile.Bytes(), 0o644)); err != nil {
		fmt.Fprintln(os.Stderr, "no heap profile:", err)
	}
}

// quietFor is how long a job whose number of records is not known must be quiet.
const quietFor = 5 * CommitInterval

func (j Job) runMillrace() (_ time.Duration, err error) {
	topology, err := j.Build()
	if err != nil {
		return 0, err
	}
	options := append(j.snapshotOptions(), streams.Brokers(j.Brokers), streams.StateDir(j.Dir), streams.Workers(j.Workers),
		streams.MemoryBudget(j.BudgetMiB<<20), streams.CommitInterval(CommitInterval))
	app, err := streams.New(j.ID, topology, options...)
	if err != nil {
		return 0, err
	}
	if j.Variant == Metered {
		stopScraping := scrape(app)
		defer func() { err = errors.Join(err, stopScraping()) }()
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	began, ended := time.Now(), make(chan error, 1)
	go func() { ended <- app.Run(ctx) }()
	processed, movedAt := int64(0), began
	for {
		select {
		case err := <-ended:
			return 0, errors.Join(errors.New("the application stopped before its last record"), err)
		case <-time.After(j.pause(processed, time.Since(began))):
		}
		if count := app.Status().Counts.Processed; count > processed {
			movedAt = time.Now()
			if mark := j.Records * 3 / 4; processed < mark && count >= mark && j.Profile != "" {
				j.profileHeap()
			}
			processed = count
		}
		if processed >= j.Records && (j.Variant != Combined || time.Since(movedAt) > quietFor) || j.outOfTime(began) {
			break
		}
	}
	if j.Settle {
		settle()
	}
	err = j.finishSnapshots(app)
	stop()
	return movedAt.Sub(began), errors.Join(err, <-ended)
}

// pause returns half the time that the job still needs, within bounds, so that
// its end is seen promptly and watching it costs little.
func (j Job) pause(processed int64, elapsed time.Duration) time.Duration {
	if processed == 0 || processed >= j.Records {
		return 10 * time.Millisecond
	}
	left := time.Duration(float64(elapsed) * float64(j.Records-processed) / float64(processed))
	return min(max(left/2, 2*time.Millisecond), 50*time.Millisecond)
}

// settle returns once the process has used less than a tenth of a core for half a second. The harness bounds the wait.
func settle() {
	const period = 500 * time.Millisecond
	for {
		before := meter.CPU(os.Getpid())
		time.Sleep(period)
		if meter.CPU(os.Getpid())-before < period/10 {
			return
		}
	}
}

func (j Job) outOfTime(began time.Time) bool {
	return j.Seconds > 0 && time.Since(began).Seconds() > j.Seconds
}
