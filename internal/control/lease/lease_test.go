package lease_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/lease"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// site is an application that has only a meta topic.
type site struct {
	t       *testing.T
	brokers []string
	cluster *cluster.Cluster
	app     string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, brokers: kafkatest.Brokers(t), app: kafkatest.Name("app")}
	kafkatest.CreateTopic(t, s.brokers, s.app+"-meta", 1)
	var err error
	s.cluster, err = cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(s.brokers...)}, kafkatest.Timeout, zap.NewNop())
	s.must(err)
	t.Cleanup(s.cluster.Close)
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) open() *lease.Log {
	s.t.Helper()
	log, err := lease.Open(s.t.Context(), s.cluster, s.app)
	s.must(err)
	return log
}

func (s *site) begin(log *lease.Log, d time.Duration) (*lease.Operation, error) {
	first := meta.Order{Purpose: meta.ForSavepoint, Step: meta.Hold, LeaseMillis: d.Milliseconds()}
	operation, err := lease.Begin(s.t.Context(), log, first)
	if err == nil {
		s.t.Cleanup(operation.Close)
	}
	return operation, err
}

func TestOneOfSeveralCommandsBegins(t *testing.T) {
	s := newSite(t)
	var errs [5]error
	var commands sync.WaitGroup
	for i := range errs {
		log := s.open()
		commands.Go(func() { _, errs[i] = s.begin(log, time.Minute) })
	}
	commands.Wait()
	begun := 0
	for _, err := range errs {
		if _, busy := errors.AsType[*lease.BusyError](err); !busy {
			s.must(err)
			begun++
		}
	}
	if begun != 1 {
		t.Fatal(errs)
	}
}

func TestInstanceEndsAnOperationOnceItIsNotRenewed(t *testing.T) {
	s := newSite(t)
	instance := s.open()
	var goroutines sync.WaitGroup
	t.Cleanup(goroutines.Wait)
	goroutines.Go(func() { instance.Run(t.Context()) })
	goroutines.Go(func() { lease.Watch(t.Context(), s.cluster, s.app, instance.Follower) })
	operation, err := s.begin(s.open(), 2*time.Second)
	s.must(err)
	id := operation.Order().ID
	kafkatest.ReadCount(t, s.brokers, s.app+"-meta", 6) // These renewals take longer than the lease.
	if order := instance.Control().Order; order == nil || order.ID != id {
		t.Fatalf("the order in force is %v", order)
	}
	operation.Close()
	kafkatest.Eventually(t, "the verdict", func() bool { return instance.Control().Order == nil })
	verdict, err := operation.Release(t.Context(), "")
	s.must(err)
	if verdict.Reason != lease.LeaseExpired {
		t.Fatalf("the verdict that counts is %+v", verdict)
	}
}

func TestEarlierOperationsLeaveNoKeys(t *testing.T) {
	s := newSite(t)
	var last string
	for range 3 {
		operation, err := s.begin(s.open(), time.Minute)
		s.must(err)
		s.must(operation.Next(t.Context(), meta.Halt, nil, nil))
		_, err = operation.Release(t.Context(), "")
		s.must(err)
		last = operation.Order().ID
	}
	kafkatest.ReadUntil(t, s.brokers, s.app+"-meta", func(records []*kgo.Record) bool {
		earlier := map[string]bool{}
		for _, r := range records {
			delete(earlier, string(r.Key))
			if r.Value != nil && !strings.Contains(string(r.Key), last) {
				earlier[string(r.Key)] = true
			}
		}
		return len(records) > 0 && len(earlier) == 0
	})
	if next := s.open().Control().NextNumber(); next != 4 {
		t.Fatalf("the next operation has the number %d", next)
	}
}
