package provision

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/topology"
)

func TestEveryMissingTopicIsNamedAtOnce(t *testing.T) {
	brokers := kafkatest.Fake(t).ListenAddrs()
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(brokers...)}, kafkatest.Timeout, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	source := &topology.Node{Source: &topology.Source{Topics: []string{"in1", "in2"}}}
	sink := func(topic string) *topology.Node {
		return &topology.Node{Inputs: []topology.Edge{{From: source}}, Sink: &topology.Sink{Topic: topic}}
	}
	plan, err := topology.Compile([]*topology.Node{source, sink("out1"), sink("out2")},
		topology.Policies{Decode: topology.Policy{Skip: true, DeadLetter: "dead"}})
	if err != nil {
		t.Fatal(err)
	}
	topics := []string{"in1", "in2", "out1", "out2", "dead"}
	for created, next := range topics {
		_, err := Prepare(t.Context(), c, Application{ID: "billing", Plan: plan}, Startup{})
		for i, topic := range topics {
			if err == nil || strings.Contains(err.Error(), strconv.Quote(topic)) != (i >= created) {
				t.Fatalf("with %q missing, got: %v", topics[created:], err)
			}
		}
		kafkatest.CreateTopic(t, brokers, next, 1)
	}
}

func TestATopicThatTheBrokerHasNotYetHeardOfIsWaitedFor(t *testing.T) {
	fake := kafkatest.Fake(t)
	kafkatest.CreateTopic(t, fake.ListenAddrs(), "in", 1)
	kafkatest.CreateTopic(t, fake.ListenAddrs(), "out", 1)
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)}, kafkatest.Timeout, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	source := &topology.Node{Source: &topology.Source{Topics: []string{"in"}}}
	plan, err := topology.Compile([]*topology.Node{
		source, {Inputs: []topology.Edge{{From: source}}, Sink: &topology.Sink{Topic: "out"}},
	}, topology.Policies{})
	if err != nil {
		t.Fatal(err)
	}
	for _, late := range []string{"in", "out"} {
		fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: late, Err: kerr.UnknownTopicOrPartition, Count: 3})
		if _, err := Prepare(t.Context(), c, Application{ID: "billing", Plan: plan, SessionTimeout: time.Minute}, Startup{}); err != nil {
			t.Errorf("with %q late: %v", late, err)
		}
	}
}

func TestOnlyAPatientStartOutlastsItsTimeout(t *testing.T) {
	fake := kafkatest.Fake(t)
	kafkatest.CreateTopic(t, fake.ListenAddrs(), "in", 1)
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)}, kafkatest.Timeout, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	plan, err := topology.Compile([]*topology.Node{{Source: &topology.Source{Topics: []string{"in"}}}}, topology.Policies{})
	if err != nil {
		t.Fatal(err)
	}
	app := Application{ID: "billing", Plan: plan, SessionTimeout: time.Minute}
	for _, patient := range []bool{false, true} {
		// The waits between so many failures add up to more than the timeout.
		outage := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.RequestTimedOut, Count: 9})
		_, err := Prepare(t.Context(), c, app, Startup{Timeout: time.Second, Patient: patient})
		outage.Remove()
		if errors.Is(err, context.DeadlineExceeded) == patient || patient && err != nil {
			t.Errorf("patient %v: %v", patient, err)
		}
	}
}
