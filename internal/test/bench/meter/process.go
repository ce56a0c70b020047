// Package meter measures the CPU time and the peak memory of a subject: a process that runs one job after another.
// It reads /proc, so it works only on Linux.
//
// A subject reads one job a line as JSON. For each it prints "begun" when its clock
// starts, and "done" and the seconds taken once it has stopped. It exits when its input ends.
//
// Only the benchmarks call it.
package meter

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// exitLimit is how long a subject may take to exit once its input has ended.
const exitLimit = 10 * time.Second

// Process is a running subject. After a job has failed it is good only for Close.
type Process[Job any] struct {
	command   *exec.Cmd
	kill      context.CancelFunc
	jobs      io.WriteCloser
	reports   *bufio.Scanner
	brokerPID int
}

// Usage is what one job took.
type Usage struct {
	// Wall is the subject's own figure. CPU and BrokerCPU run from "begun" to "done".
	Wall, CPU, BrokerCPU time.Duration
	PeakMiB              float64
}

// Start runs a subject, which must then be closed. With a brokerPID of zero, the broker's CPU time is not measured.
func Start[Job any](ctx context.Context, args []string, brokerPID int) (_ *Process[Job], err error) {
	ctx, kill := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			kill()
		}
	}()
	p := &Process[Job]{command: exec.CommandContext(ctx, args[0], args[1:]...), kill: kill, brokerPID: brokerPID}
	// Or glibc keeps what RocksDB frees in an arena for each thread.
	p.command.Env = append(os.Environ(), "MALLOC_ARENA_MAX=2")
	p.command.Stderr = os.Stderr
	reports, err := p.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.reports = bufio.NewScanner(reports)
	p.jobs, err = p.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the subject's process id.
func (p *Process[Job]) PID() int { return p.command.Process.Pid }

// Close ends the subject's input and waits for it to exit. One that does not is killed.
func (p *Process[Job]) Close() error {
	defer p.kill()
	defer time.AfterFunc(exitLimit, p.kill).Stop()
	return errors.Join(p.jobs.Close(), p.command.Wait())
}

// Run runs one job. A subject that has not finished it within the limit is killed.
func (p *Process[Job]) Run(job Job, limit time.Duration) (Usage, error) {
	finish, err := p.Begin(job, limit)
	if err != nil {
		return Usage{}, err
	}
	return finish()
}

// Begin is [Process.Run] in two steps: it returns once the job's clock has started, and finish waits for the end.
func (p *Process[Job]) Begin(job Job, limit time.Duration) (finish func() (Usage, error), err error) {
	watchdog := time.AfterFunc(limit, p.kill)
	fail := func(err error) error {
		if !watchdog.Stop() {
			err = fmt.Errorf("killed after %v: %w", limit, err)
		}
		p.kill()
		return err
	}
	if err := p.send(job); err != nil {
		return nil, fail(err)
	}
	if _, err := p.expect("begun"); err != nil {
		return nil, fail(err)
	}
	cpuBefore, brokerBefore := CPU(p.PID()), CPU(p.brokerPID)
	return func() (Usage, error) {
		text, err := p.expect("done ")
		if err != nil {
			return Usage{}, fail(err)
		}
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return Usage{}, fail(err)
		}
		watchdog.Stop()
		return Usage{
			Wall: time.Duration(seconds * float64(time.Second)), CPU: CPU(p.PID()) - cpuBefore,
			BrokerCPU: CPU(p.brokerPID) - brokerBefore, PeakMiB: PeakMiB(p.PID()),
		}, nil
	}, nil
}

func (p *Process[Job]) send(job Job) error {
	line, err := json.Marshal(job)
	if err != nil {
		return err
	}
	if err := ResetPeak(p.PID()); err != nil {
		return err
	}
	_, err = fmt.Fprintf(p.jobs, "%s\n", line)
	return err
}

func (p *Process[Job]) expect(word string) (string, error) {
	if !p.reports.Scan() {
		return "", fmt.Errorf("%s ended before it said %q", p.command.Path, word)
	}
	rest, ok := strings.CutPrefix(p.reports.Text(), word)
	if !ok {
		return "", fmt.Errorf("%s said %q, not %q", p.command.Path, p.reports.Text(), word)
	}
	return rest, nil
}

// Serve is the subject's side. It runs jobs until its input ends. The function
// run calls begin once, when its clock starts, and returns the time that it took.
func Serve[Job any](jobs io.Reader, reports io.Writer, run func(job Job, begin func()) (time.Duration, error)) error {
	lines := bufio.NewScanner(jobs)
	for lines.Scan() {
		var job Job
		if err := json.Unmarshal(lines.Bytes(), &job); err != nil {
			return err
		}
		took, err := run(job, func() { fmt.Fprintln(reports, "begun") })
		if err != nil {
			return err
		}
		fmt.Fprintln(reports, "done", took.Seconds())
	}
	return lines.Err()
}
