//go:build unix

package cli_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams/cli"
)

// childEnv makes the test binary an application with the id that it holds.
const childEnv = "CLI_TEST_APPLICATION"

func TestMain(m *testing.M) {
	if id := os.Getenv(childEnv); id != "" {
		s := &shell{Site: &apptest.Site{In: id + ".in", Out: id + ".out"}, store: "counts"}
		os.Exit(cli.Main(id, s.topology()))
	}
	m.Run()
}

func (s *shell) child(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.T.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), childEnv+"="+s.ID, "MILLRACE_BROKERS="+strings.Join(s.Brokers, ","), "MILLRACE_STATE_DIR="+s.T.TempDir())
	return cmd
}

func TestSignalStopsARunInGoodOrder(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	s.Send("a")
	run := s.child("run")
	run.Stderr = t.Output()
	apptest.Must(t, run.Start())
	kafkatest.Eventually(t, "the commit", func() bool { return s.Committed(s.In, 0) == 1 })

	refused := s.child("reset", "--to", "start", "--yes")
	said, _ := refused.CombinedOutput()
	wantText(t, string(said), "the application is running")
	apptest.Equal(t, refused.ProcessState.ExitCode(), 1)

	apptest.Must(t, run.Process.Signal(syscall.SIGTERM), run.Wait())
	wantText(t, s.call("status"), "0 member(s)")
}

// killReset starts a reset, and kills it so long after it has shown its plan. It
// returns how long the process lasted from then.
func (s *shell) killReset(after time.Duration) time.Duration {
	reset := s.child("reset", "--to", "start", "--yes")
	plan, err := reset.StderrPipe()
	apptest.Must(s.T, err, reset.Start())
	_, err = plan.Read(make([]byte, 1))
	apptest.Must(s.T, err)
	shownAt := time.Now()
	defer time.AfterFunc(after, func() { _ = reset.Process.Kill() }).Stop()
	if err := reset.Wait(); reset.ProcessState.Exited() {
		apptest.Must(s.T, err)
	}
	return time.Since(shownAt)
}

func TestKilledResetNeverLeadsToAWrongCount(t *testing.T) {
	s, random := newShell(apptest.NewSite(t, 1)), rand.New(rand.NewPCG(1, 2))
	whole := s.killReset(kafkatest.Timeout)
	for sent := int64(1); sent <= 10; sent++ {
		s.Send("a")
		if err := s.tryRunTo(sent); err != nil {
			t.Log("a start was refused")
			apptest.WantError(t, err, "begun and not ended")
			whole = s.killReset(kafkatest.Timeout)
			s.runTo(sent)
		}
		apptest.Equal(t, apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, s.Out))["a"], sent)
		s.killReset(time.Duration(random.Int64N(int64(whole))))
	}
}
