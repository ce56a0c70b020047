package cli_test

import (
	"context"
	"errors"
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/cli"
)

// lateProgram reads the topic that its flag --source-topic names.
type lateProgram struct {
	flags *flag.FlagSet
	input *string
	// built has the flag's value at each call of build.
	built []string
}

func newLateProgram() *lateProgram {
	p := &lateProgram{flags: flag.NewFlagSet("", flag.ContinueOnError)}
	p.input = p.flags.String("source-topic", "usual", "the `topic` to read")
	return p
}

func (p *lateProgram) build(context.Context) (*streams.Topology, error) {
	p.built = append(p.built, *p.input)
	if *p.input == "broken" {
		return nil, errors.New("the registry is down")
	}
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic(*p.input, serde.String(), serde.String())).GroupByKey().Count("counts")
	return b.Build()
}

func (p *lateProgram) call(args ...string) (string, error) {
	var out strings.Builder
	cmd := cli.CommandFunc("late", p.build, cli.Flags(p.flags))
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(new(strings.Builder))
	err := cmd.Execute()
	return out.String(), err
}

func TestTheTopologyIsBuiltFromAFlagThenTheEnvironmentThenTheDefault(t *testing.T) {
	for _, c := range []struct {
		env, want string
		args      []string
	}{{"", "usual", nil}, {"from-env", "from-env", nil}, {"from-env", "from-flag", []string{"--source-topic", "from-flag"}}} {
		t.Setenv("MILLRACE_SOURCE_TOPIC", c.env)
		p := newLateProgram()
		out, err := p.call(append([]string{"describe"}, c.args...)...)
		apptest.Must(t, err)
		apptest.Equal(t, p.built, []string{c.want})
		apptest.Equal(t, strings.Contains(out, "topic "+c.want), true)
	}
}

func TestALateTopologyRuns(t *testing.T) {
	s, p := apptest.NewSite(t, 1), newLateProgram()
	s.Send("k")
	_, err := p.call("run", "--source-topic", s.In, "--until", "end",
		"--application-id", s.ID, "--brokers", strings.Join(s.Brokers, ","), "--state-dir", t.TempDir())
	apptest.Must(t, err)
	apptest.Equal(t, p.built, []string{s.In})
	offsets, err := s.Admin.FetchOffsets(t.Context(), s.ID)
	apptest.Must(t, err)
	apptest.Equal(t, offsets[s.In][0].At, 1)
}

func TestABuildsErrorFailsEachCommandThatNeedsTheTopology(t *testing.T) {
	for _, args := range [][]string{{"run"}, {"describe"}, {"status"}, {"state", "export", t.TempDir(), "counts"}} {
		_, err := newLateProgram().call(append(args, "--source-topic", "broken")...)
		apptest.WantError(t, err, "the registry is down")
	}
}

func TestHelpBuildsNothingAndShowsEveryDefault(t *testing.T) {
	p := newLateProgram()
	p.flags.Bool("h", false, "a flag of one letter")
	help, err := p.call("run", "-h")
	apptest.Must(t, err)
	apptest.Equal(t, p.built, nil)
	for _, want := range []string{`--source-topic topic .*\(default "usual"\)`, `--commit-interval .*\(default 100ms\)`} {
		if !regexp.MustCompile(want).MatchString(help) {
			t.Errorf("the help has no line like %s:\n%s", want, help)
		}
	}
}

func TestAFlagWithANameInUseIsRefused(t *testing.T) {
	for _, name := range []string{"brokers", "listen", "yes", "help"} {
		p := newLateProgram()
		p.flags.String(name, "", "")
		_, err := p.call("describe")
		apptest.WantError(t, err, "--"+name, "rename it")
		_, err = p.call("describe", "--"+name+"=x")
		apptest.WantError(t, err, "--"+name, "rename it")
		apptest.Equal(t, p.built, nil)
	}
}
