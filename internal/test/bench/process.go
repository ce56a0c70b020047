package bench

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/test/bench/subject"
)

// process is a subject, which runs one job after another. It is watched through /proc.
type process struct {
	command *exec.Cmd
	jobs    io.WriteCloser
	reports *bufio.Scanner
}

// usage is what one job took.
type usage struct {
	wall, cpu time.Duration
	peakMiB   float64
	outputs   int
}

func startProcess(ctx context.Context, args []string) (*process, error) {
	p := &process{command: exec.CommandContext(ctx, args[0], args[1:]...)}
	// Or glibc keeps what RocksDB frees in an arena for each thread.
	p.command.Env = append(os.Environ(), "MALLOC_ARENA_MAX=2")
	p.command.Stderr = os.Stderr
	reports, err := p.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.jobs, err = p.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	p.reports = bufio.NewScanner(reports)
	return p, p.command.Start()
}

func (p *process) close() error { return errors.Join(p.jobs.Close(), p.command.Wait()) }

func (p *process) file(names ...string) string {
	return filepath.Join(append([]string{"/proc", strconv.Itoa(p.command.Process.Pid)}, names...)...)
}

// begin returns once a job's clock has started.
func (p *process) begin(job subject.Job) (finish func() (usage, error), err error) {
	line, err := json.Marshal(job)
	if err == nil {
		err = os.WriteFile(p.file("clear_refs"), []byte("5"), 0) // Resets the peak.
	}
	if err == nil {
		_, err = fmt.Fprintf(p.jobs, "%s\n", line)
	}
	if err == nil {
		_, err = p.expect("begun")
	}
	before := p.cpu()
	return func() (usage, error) {
		text, err := p.expect("done ")
		if err != nil {
			return usage{}, err
		}
		seconds, err := strconv.ParseFloat(text, 64)
		return usage{wall: time.Duration(seconds * float64(time.Second)), cpu: p.cpu() - before, peakMiB: p.peakMiB()}, err
	}, err
}

func (p *process) expect(word string) (string, error) {
	if !p.reports.Scan() {
		return "", fmt.Errorf("%s ended before it said %q", p.command.Path, word)
	}
	rest, ok := strings.CutPrefix(p.reports.Text(), word)
	if !ok {
		return "", fmt.Errorf("%s said %q, not %q", p.command.Path, p.reports.Text(), word)
	}
	return rest, nil
}

// cpu returns the process's CPU time, less that of a JVM's compiler threads.
func (p *process) cpu() time.Duration {
	_, total := readStat(p.file("stat"))
	threads, _ := filepath.Glob(p.file("task", "*", "stat"))
	for _, thread := range threads {
		if name, used := readStat(thread); strings.Contains(name, "CompilerThre") {
			total -= used
		}
	}
	return total
}

// readStat returns a thread's or a process's name and CPU time; see proc_pid_stat(5).
func readStat(path string) (name string, used time.Duration) {
	const userField, tick = 11, 10 * time.Millisecond
	text, _ := os.ReadFile(path)
	name, rest, found := strings.CutLast(string(text), ")")
	if !found {
		return "", 0
	}
	for _, field := range strings.Fields(rest)[userField : userField+2] {
		ticks, _ := strconv.Atoi(field)
		used += time.Duration(ticks) * tick
	}
	return name, used
}

func (p *process) peakMiB() float64 {
	status, _ := os.ReadFile(p.file("status"))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}
