package meter

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

const (
	busyFor  = 50 * time.Millisecond
	holdsMiB = 64
)

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "subject" {
		m.Run()
	} else if Serve(os.Stdin, os.Stdout, runJob) != nil {
		os.Exit(1)
	}
}

func runJob(job string, begin func()) (time.Duration, error) {
	begin()
	switch job {
	case "crash":
		return 0, errors.New(job)
	case "hang":
		_, err := os.Stdin.Read(make([]byte, 1))
		return 0, err
	}
	held := strings.Repeat("x", holdsMiB<<20)
	for CPU(os.Getpid()) < busyFor {
		runtime.KeepAlive(held)
	}
	return 3 * time.Second, nil
}

func start(t *testing.T) *Process[string] {
	if runtime.GOOS != "linux" {
		t.Skip("the meter reads /proc")
	}
	p, err := Start[string](t.Context(), []string{os.Args[0], "subject"}, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

func TestAJobIsMeasured(t *testing.T) {
	p := start(t)
	used, err := p.Run("work", time.Minute)
	if err != nil || used.Wall != 3*time.Second || used.PeakMiB < holdsMiB || used.BrokerCPU != 0 {
		t.Errorf("got %+v, %v", used, err)
	}
	if total := CPU(p.PID()); total < busyFor || used.CPU > total {
		t.Errorf("the job took %v of the process's %v", used.CPU, total)
	}
}

func TestASubjectThatCrashesOrHangsFailsItsJob(t *testing.T) {
	if _, err := start(t).Run("crash", time.Minute); err == nil || !strings.Contains(err.Error(), "ended before") {
		t.Errorf("a crash gave %v", err)
	}
	if _, err := start(t).Run("hang", 50*time.Millisecond); err == nil || !strings.Contains(err.Error(), "killed after 50ms") {
		t.Errorf("a hang gave %v", err)
	}
}
