package cli_test

import (
	"context"
	"errors"
	"regexp"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/cli"
)

func TestOnlyRunCallsBeforeRunAndItsErrorEndsTheCommand(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	var states []streams.State
	var given context.Context
	s.own = []cli.Option{cli.BeforeRun(func(ctx context.Context, app *streams.App) error {
		states = append(states, app.Status().State)
		given = ctx
		return errors.New("no exporter")
	})}
	s.call("status")
	apptest.WantError(t, s.refusal("run"), "no exporter")
	apptest.Equal(t, states, []streams.State{streams.Created})
	apptest.WantError(t, given.Err(), "canceled")
}

func TestHelpShowsTheDefaultsOfTheLibraryAndOfTheCode(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	s.options = append(s.options, streams.Standbys(2))
	help := s.call("run", "--help")
	for _, want := range []string{`--commit-interval .*\(default 100ms\)`, `--standbys .*\(default 2\)`, `--input-rate [^(]*\n`} {
		if !regexp.MustCompile(want).MatchString(help) {
			t.Errorf("the help has no line like %s:\n%s", want, help)
		}
	}
}

func TestAFlagThatAsksForExactlyOnceIsNeverIgnored(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	s.call("status", "--at-least-once=false")
	s.options = append(s.options, streams.AtLeastOnce())
	s.call("status")
	apptest.WantError(t, s.refusal("run", "--at-least-once=false"), "streams.AtLeastOnce")
}
