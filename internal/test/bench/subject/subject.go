// Package subject is the Go side of the benchmark: a process that runs jobs with
// Millrace or with bare franz-go. ../java/Subject.java is the other side.
//
// A subject reads one [Job] a line as JSON. For each it prints "begun" when its
// clock starts, and "done" and the seconds taken once it has stopped.
//
// Only package bench and its commands call it.
package subject

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"time"

	"github.com/millrace/millrace/streams"
)

// The settings that every system shares.
const (
	CommitInterval = 100 * time.Millisecond
	// Window is the size of the tumbling windows, and JoinWindow how far apart partners may be.
	Window     = time.Minute
	JoinWindow = 10 * time.Second
	// Grace outlasts the input, or Kafka Streams would drop records behind the repartition topic.
	Grace = time.Hour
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
	// Linger is how many seconds the application stays up after its last record, to finish compacting.
	Linger float64
	// Profile, if set, is where a Go subject writes a CPU profile, and beside it one of the heap.
	Profile string
}

// The variants of a job.
const (
	// Bare is franz-go with no Millrace.
	Bare = "bare"
	// Combined counts before the repartition.
	Combined = "combined"
	// Metered has its Prometheus metrics scraped.
	Metered = "metered"
	// Transactional turns on Kafka Streams' transactional stores.
	Transactional = "transactional"
)

// Serve runs jobs until its input ends.
func Serve(jobs io.Reader, reports io.Writer) error {
	for lines := bufio.NewScanner(jobs); lines.Scan(); {
		var job Job
		if err := json.Unmarshal(lines.Bytes(), &job); err != nil {
			return err
		}
		stopProfile, err := job.startProfile()
		if err != nil {
			return err
		}
		run := job.runMillrace
		if job.Variant == Bare {
			run = job.runBare
		}
		// The limit that docs/deployment.md advises.
		debug.SetMemoryLimit(int64(job.BudgetMiB*5/4+48) << 20)
		fmt.Fprintln(reports, "begun")
		took, err := run()
		if err := errors.Join(err, stopProfile()); err != nil {
			return err
		}
		fmt.Fprintln(reports, "done", took.Seconds())
	}
	return nil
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

// settling is how long a job whose number of records is not known must be quiet.
const settling = 5 * CommitInterval

func (j Job) runMillrace() (_ time.Duration, err error) {
	topology, err := j.Build()
	if err != nil {
		return 0, err
	}
	app, err := streams.New(j.ID, topology, streams.Brokers(j.Brokers), streams.StateDir(j.Dir), streams.Workers(j.Workers),
		streams.MemoryBudget(j.BudgetMiB<<20), streams.CommitInterval(CommitInterval))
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
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case err := <-ended:
			return movedAt.Sub(began), err
		case now := <-tick:
			if count := app.Status().Counts.Processed; count > processed {
				if mark := j.Records * 3 / 4; processed < mark && count >= mark && j.Profile != "" {
					j.profileHeap()
				}
				processed = count
				movedAt = now
			}
			if processed >= j.Records && (j.Variant != Combined || now.Sub(movedAt) > settling) || j.outOfTime(began) {
				time.Sleep(time.Duration(j.Linger * float64(time.Second)))
				stop()
				return movedAt.Sub(began), <-ended
			}
		}
	}
}

func (j Job) outOfTime(began time.Time) bool {
	return j.Seconds > 0 && time.Since(began).Seconds() > j.Seconds
}
