package operation

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/topology"
)

// site is an application that has never run, on a broker of its own.
type site struct {
	*testing.T
	cluster *cluster.Cluster
	app     provision.Application
}

func newSite(t *testing.T) site {
	brokers := kafkatest.Fake(t).ListenAddrs()
	kafkatest.CreateTopic(t, brokers, "in", 1)
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(brokers...)}, kafkatest.Timeout, zap.NewNop())
	must(t, err)
	t.Cleanup(c.Close)
	plan, err := topology.Compile([]*topology.Node{{Source: &topology.Source{Topics: []string{"in"}}}}, topology.Policies{})
	must(t, err)
	return site{T: t, cluster: c, app: provision.Application{ID: "shop", Plan: plan}}
}

func (s site) begin(name string) *Attempt {
	catalog, err := provision.Survey(s.Context(), s.cluster, s.app)
	must(s.T, err)
	a := NewAttempt(s.cluster, s.app, catalog, name)
	must(s.T, a.Begin(s.Context()))
	return a
}

func (s site) take(step Step) error { return step(s.Context()) }

// unfinished returns the operation that keeps the application from starting.
func (s site) unfinished(a *Attempt) string {
	record, err := a.catalog.Record(s.Context(), s.cluster)
	must(s.T, err)
	return record.Operation
}

func TestAnOperationStaysOnRecordUntilEveryStepHasPassed(t *testing.T) {
	s := newSite(t)
	a := s.begin("reset")
	broken := errors.New("broken")
	err := a.Finish(s.take, func(context.Context) error { return broken })
	if !errors.Is(err, broken) || !strings.Contains(err.Error(), "until the reset is run again") || s.unfinished(a) != "reset" {
		t.Errorf("after a failed step: %v, with %q on record", err, s.unfinished(a))
	}
	must(t, a.Finish(s.take, func(context.Context) error { return nil }))
	if left := s.unfinished(a); left != "" {
		t.Errorf("%q is still on record", left)
	}
}

func TestAnAttemptDoesNothingMoreOnceALaterOneHasBegun(t *testing.T) {
	s := newSite(t)
	a := s.begin("reset")
	overtake := func(context.Context) error {
		s.begin("restore")
		return nil
	}
	harm := func() error {
		t.Error("the overtaken attempt went on")
		return nil
	}
	if err := a.Finish(s.take, overtake, func(context.Context) error { return harm() }); !errors.Is(err, ErrOvertaken) {
		t.Errorf("Finish gives %v", err)
	}
	if err := a.Retry(t.Context(), "commit", harm); !errors.Is(err, ErrOvertaken) {
		t.Errorf("Retry gives %v", err)
	}
	if left := s.unfinished(a); left != "restore" {
		t.Errorf("%q is on record, want the later operation", left)
	}
}
