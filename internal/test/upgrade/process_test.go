package upgrade

import (
	"bufio"
	"encoding/json/v2"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// The names of the two programs.
const oldBuild, newBuild = "old", "new"

// report is what an instance last said of itself.
type report struct {
	State string
	// Running holds the partitions of the running tasks, by sub-topology.
	Running  map[string][]int32
	Restores []restore
	Counts   struct {
		Processed int64
		Dropped   []map[string]any
	}
	HeldBy map[string][]string
}

// restore is one store's finished read of its changelog.
type restore struct {
	Task, Store   string
	From, Records int64
}

// process is one run of either program. Only the test's goroutine calls its methods.
type process struct {
	build   string
	command *exec.Cmd
	logPath string
	// mayExit says that the test has asked for the end.
	mayExit bool

	// exited is closed once err is set.
	exited chan struct{}
	err    error

	mu   sync.Mutex
	last report
}

// start runs a build with some arguments. The process ends with the test, at the latest.
func (s *site) start(build string, args ...string) *process {
	s.t.Helper()
	p := &process{
		build:   build,
		logPath: filepath.Join(s.dir, fmt.Sprintf("%d-%s.log", len(s.processes), build)),
		exited:  make(chan struct{}),
	}
	common := []string{
		"-id", s.id, "-outputs", s.id, "-build", build, "-brokers", strings.Join(s.brokers, ","),
		"-registry", s.registry.URL(), "-savepoint", filepath.Join(s.dir, "savepoint"), "-state-dir", filepath.Join(s.dir, "state"),
	}
	p.command = exec.Command(filepath.Join(*programs, build), append(common, args...)...)
	log, err := os.Create(p.logPath)
	s.must(err)
	defer log.Close()
	p.command.Stderr = log
	_, err = p.command.StdinPipe() // It closes if the harness dies, and the instance then stops.
	s.must(err)
	reports, err := p.command.StdoutPipe()
	s.must(err)
	s.must(p.command.Start())
	go func() {
		p.readReports(reports)
		p.err = p.command.Wait()
		close(p.exited)
	}()
	s.processes = append(s.processes, p)
	s.t.Cleanup(func() {
		p.kill()
		if s.t.Failed() {
			s.t.Logf("%s %v last reported %+v\nand its log ends:\n%s", build, args, p.report(), p.logTail())
		}
	})
	return p
}

func (p *process) readReports(from io.Reader) {
	lines := bufio.NewReader(from)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var r report
		if err := json.Unmarshal(line, &r); err != nil {
			r.State = "unreadable: " + err.Error()
		}
		p.mu.Lock()
		p.last = r
		p.mu.Unlock()
	}
}

func (p *process) report() report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) signal(signal syscall.Signal) {
	p.mayExit = true
	_ = p.command.Process.Signal(signal) // It may have exited, which err then explains.
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func (p *process) logTail() string {
	const lines = 25
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(string(text), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
