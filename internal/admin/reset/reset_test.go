package reset

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/topology"
)

var input = record.TopicPartition{Topic: "in"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns a cluster whose input has three records.
func connect(t *testing.T) (*cluster.Cluster, []string) {
	brokers := kafkatest.Fake(t).ListenAddrs()
	kafkatest.CreateTopic(t, brokers, "in", 1)
	kafkatest.Produce(t, brokers, kafkatest.Record("in", "a", ""), kafkatest.Record("in", "b", ""), kafkatest.Record("in", "c", ""))
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(brokers...)}, kafkatest.Timeout, zap.NewNop())
	must(t, err)
	t.Cleanup(c.Close)
	return c, brokers
}

func application(t *testing.T, id, store string) provision.Application {
	source := &topology.Node{Source: &topology.Source{Topics: []string{"in"}}}
	step := &topology.Node{Inputs: []topology.Edge{{From: source}}, Stores: []*topology.Store{{Name: store}}}
	plan, err := topology.Compile([]*topology.Node{source, step}, topology.Policies{})
	must(t, err)
	return provision.Application{ID: id, Plan: plan}
}

func at(offset int64) Target { return Target{Offsets: map[record.TopicPartition]int64{input: offset}} }

func resetTo(t *testing.T, c *cluster.Cluster, app provision.Application, target Target) {
	t.Helper()
	plan, err := NewPlan(t.Context(), c, app, target)
	must(t, err)
	must(t, Apply(t.Context(), c, app, plan, kafkatest.Timeout))
}

func TestAResetEmptiesItsOwnTopicsAndMovesTheGroup(t *testing.T) {
	c, brokers := connect(t)
	app := application(t, "shop", "counts")
	resetTo(t, c, app, at(3))
	kafkatest.CreateTopic(t, brokers, "shop-other-changelog", 1)
	kafkatest.Produce(t, brokers, kafkatest.Record("shop-counts-changelog", "a", "1"), kafkatest.Record("shop-other-changelog", "a", "1"))
	resetTo(t, c, app, at(1))
	for topic, want := range map[string]int{"shop-counts-changelog": 0, "shop-other-changelog": 1} {
		if got := len(kafkatest.ReadAll(t, brokers, topic)); got != want {
			t.Errorf("%s has %d records, want %d", topic, got, want)
		}
	}
	committed, err := c.Committed(t.Context(), "shop", []record.TopicPartition{input}, true)
	must(t, err)
	if committed[input].At != 1 {
		t.Errorf("the group is at %d, want 1", committed[input].At)
	}
}

func TestAPlanRefusesWhatWouldDoHarm(t *testing.T) {
	c, _ := connect(t)
	resetTo(t, c, application(t, "shop-eu", "counts"), at(0))
	for want, asked := range map[string]struct {
		store  string
		target Target
	}{
		"has no offset 4: use 0 to 3":      {"counts", at(4)},
		"the reset does not say where":     {"counts", Target{}},
		`belongs to application "shop-eu"`: {"eu-counts", at(0)},
	} {
		_, err := NewPlan(t.Context(), c, application(t, "shop", asked.store), asked.target)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
