package appstatus

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/topology"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLagCountsFromTheCommittedOffsetOrElseTheStart(t *testing.T) {
	brokers := kafkatest.Fake(t).ListenAddrs()
	kafkatest.CreateTopic(t, brokers, "in", 2)
	for _, partition := range []int32{0, 0, 0, 1, 1} {
		kafkatest.ProduceToPartitions(t, brokers, &kgo.Record{Topic: "in", Partition: partition})
	}
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(brokers...)}, kafkatest.Timeout, zap.NewNop())
	must(t, err)
	defer c.Close()
	must(t, c.CommitOffsets(t.Context(), "shop", map[record.TopicPartition]cluster.Committed{{Topic: "in"}: {At: 2}}))
	plan, err := topology.Compile([]*topology.Node{{Source: &topology.Source{Topics: []string{"in"}}}}, topology.Policies{})
	must(t, err)

	overview, err := Read(t.Context(), c, provision.Application{ID: "shop", Plan: plan})
	must(t, err)
	var got []string
	for _, task := range overview.Tasks {
		got = append(got, fmt.Sprintf("%s at %d of %d lags %d", task.ID, task.Inputs[0].Committed, task.Inputs[0].End, task.Lag))
	}
	if want := "[in_0 at 2 of 3 lags 1 in_1 at -1 of 2 lags 2]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
