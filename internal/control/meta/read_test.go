package meta_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

func TestReadStartsAgainWhenTheTopicsStartMoves(t *testing.T) {
	fake := kafkatest.Fake(t, kfake.SeedTopics(1, "meta"))
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)}, kafkatest.Timeout, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if err := meta.Write(t.Context(), c, "meta", map[string]any{meta.EpochKey: "second"}); err != nil {
		t.Fatal(err)
	}
	topics, err := c.Topics(t.Context(), []string{"meta"})
	if err != nil {
		t.Fatal(err)
	}
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange})
	if m, err := meta.Read(t.Context(), c, topics["meta"]); err != nil || m.Epoch != "second" {
		t.Fatalf("read %+v and %v", m, err)
	}
}
