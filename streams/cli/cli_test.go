package cli_test

import (
	"context"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
)

// shell calls an application's commands.
type shell struct {
	*apptest.Site
	store   string
	typed   string
	options []streams.Option
	own     []cli.Option
	policy  []streams.BuilderOption
}

func newShell(s *apptest.Site) *shell {
	return &shell{Site: s, store: "counts", options: []streams.Option{streams.Brokers(s.Brokers...), streams.StateDir(s.T.TempDir())}}
}

const poison = "poison"

func digest(key, _ string) {
	if key == poison {
		panic("cannot digest it")
	}
}

func (s *shell) topology() *streams.Topology {
	b := streams.NewBuilder(s.policy...)
	b.Stream(streams.NewTopic(s.In, serde.String(), serde.String())).Peek(digest).GroupByKey().Count(s.store).
		ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
	topology, err := b.Build()
	if err != nil {
		panic(err) // A child process has no test to fail.
	}
	return topology
}

func (s *shell) callUntil(ctx context.Context, args ...string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	cmd := cli.Command(s.ID, s.topology(), append(s.own, cli.AppOptions(s.options...))...)
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(s.typed))
	cmd.SetOut(&out)
	cmd.SetErr(&log)
	err = cmd.ExecuteContext(ctx)
	return out.String(), log.String(), err
}

func (s *shell) call(args ...string) string {
	s.T.Helper()
	stdout, _, err := s.callUntil(s.T.Context(), args...)
	apptest.Must(s.T, err)
	return stdout
}

func (s *shell) refusal(args ...string) error {
	_, _, err := s.callUntil(s.T.Context(), args...)
	return err
}

// runTo calls run until the group has committed an offset.
func (s *shell) runTo(offset int64, args ...string) {
	s.T.Helper()
	apptest.Must(s.T, s.tryRunTo(offset, args...))
}

func (s *shell) tryRunTo(offset int64, args ...string) error {
	s.T.Helper()
	ctx, stop := context.WithCancel(s.T.Context())
	defer stop()
	done := make(chan error, 1)
	go func() {
		_, _, err := s.callUntil(ctx, append(args, "run")...)
		done <- err
	}()
	kafkatest.Eventually(s.T, "the commit", func() bool { return len(done) > 0 || s.Committed(s.In, 0) == offset })
	stop()
	return <-done
}

// wantText compares with runs of white space as one space.
func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), part) {
			t.Errorf("the output lacks %q:\n%s", part, got)
		}
	}
}

func TestResetShowsItsPlanAndNeedsConfirmation(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	s.Send("a", "a", "a")
	s.runTo(3)
	wantText(t, s.call("reset", "--to", "start", "--dry-run", "--yes"), "delete and create "+s.ID+"-counts-changelog", s.In+" 0 3 0 0 3")
	for _, s.typed = range []string{"", "y\n"} {
		_, shown, err := s.callUntil(t.Context(), "reset", "--to", "start")
		apptest.WantError(t, err, "not confirmed", "--yes")
		wantText(t, shown, "deletes all its state")
	}
	apptest.Equal(t, s.Committed(s.In, 0), 3)

	s.typed = s.ID + "\r\n"
	wantText(t, s.call("reset", "--to", "2001-01-01T00:00:00+02:00"), "has been reset")
	apptest.Equal(t, s.Committed(s.In, 0), 0)

	s.typed = ""
	var result struct {
		Plan    admin.ResetPlan `json:"plan"`
		Applied bool            `json:"applied"`
	}
	apptest.Must(t, json.Unmarshal([]byte(s.call("reset", "--offset", s.In+":0=2", "--yes", "--json")), &result))
	apptest.Equal(t, result.Applied, true)
	apptest.Equal(t, result.Plan.Moves, []admin.Move{{Topic: s.In, To: 2, End: 3}})
	s.runTo(3)
	apptest.Equal(t, apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, s.Out)), map[string]int64{"a": 1})
}

func offline(t *testing.T, fake *kfake.Cluster) *shell {
	return newShell(&apptest.Site{T: t, ID: "app", In: "in", Out: "out", Brokers: fake.ListenAddrs()})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	t.Parallel()
	s := offline(t, kafkatest.Fake(t))
	junk := filepath.Join(t.TempDir(), "junk")
	apptest.Must(t, os.WriteFile(junk, []byte("junk"), 0o600))
	for args, want := range map[string]string{
		"reset":                            "give --to or --offset",
		"reset --to 2026-01-31":            "with its zone",
		"reset --offset in=3":              "topic:partition=offset",
		"reset start":                      "unknown command",
		"run --workers 0":                  "Workers is 0",
		"run --memory-mib 1":               "MemoryBudget",
		"run --log-level loud":             "--log-level",
		"run --application-id a/b":         "not a valid name",
		"run --sasl kerberos":              "use plain",
		"run --sasl plain":                 "--sasl-user",
		"run --sasl-user me":               "name a mechanism",
		"run --sasl plain --sasl-user me":  "MILLRACE_SASL_SECRET",
		"run --tls-ca JUNK":                "holds no certificate",
		"run --tls-key JUNK":               "give both",
		"run --tls-cert JUNK --tls-key no": "--tls-cert and --tls-key",
	} {
		words := strings.Fields(args)
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], "JUNK", junk)
		}
		apptest.WantError(t, s.refusal(words...), want)
	}
}

func TestFlagsWinOverTheEnvironmentAndBothOverCode(t *testing.T) {
	s := offline(t, kafkatest.Fake(t))
	secured := kafkatest.Fake(t, kfake.SeedTopics(2, "in"), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "me", "secret"))
	t.Setenv("MILLRACE_BROKERS", secured.ListenAddrs()[0])
	t.Setenv("MILLRACE_SASL", "SCRAM-SHA-512")
	t.Setenv("MILLRACE_SASL_USER", "me")
	t.Setenv("MILLRACE_SASL_SECRET", "secret")
	t.Setenv("MILLRACE_APPLICATION_ID", "from-env")
	t.Setenv("MILLRACE_YES", "true")
	wantText(t, s.call("reset", "--to", "end", "--dry-run"), `"from-env"`, "in 1 none 0")
	wantText(t, s.call("reset", "--to", "end", "--dry-run", "--application-id", "from-flag"), `"from-flag"`)
	apptest.WantError(t, s.refusal("reset", "--to", "end"), "not confirmed")

	file := filepath.Join(t.TempDir(), "secret")
	apptest.Must(t, os.WriteFile(file, []byte("secret\r\n"), 0o600))
	t.Setenv("MILLRACE_SASL_SECRET", "stale")
	wantText(t, s.call("reset", "--to", "end", "--dry-run", "--sasl-secret-file", file), "in 1 none 0")
	t.Setenv("MILLRACE_WORKERS", "many")
	apptest.WantError(t, s.refusal("run"), "MILLRACE_WORKERS")
}

func TestDescribeNeedsNoBroker(t *testing.T) {
	t.Parallel()
	s := &shell{Site: &apptest.Site{T: t, ID: "app", In: "in", Out: "out"}, store: "counts"}
	apptest.Equal(t, s.call("describe"), s.topology().Describe())
	var described map[string]string
	apptest.Must(t, json.Unmarshal([]byte(s.call("describe", "--mermaid", "--json")), &described))
	apptest.Equal(t, described["topology"], s.topology().DescribeMermaid())
}
