package group

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/assign"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

func TestAFenceIsFinalOnlyOnceTheCoordinatorHasStoredTheMember(t *testing.T) {
	fake := kafkatest.Fake(t)
	fence := func(key kmsg.Key) { fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: kerr.FencedInstanceID}) }
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Timeout)
	defer cancel()
	c, err := cluster.Connect(ctx, []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)}, kafkatest.Timeout, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	assigned := false
	member, err := NewMember(Config{
		Cluster: c, Group: "app", Instance: "pod-0", SessionTimeout: time.Second, Profile: Profile{Workers: 1},
		Assign:     func(in assign.Input) (assign.Assignment, error) { return assign.Assign(in), nil },
		OwnedTasks: func() OwnedTasks { return OwnedTasks{} }, Evicted: func() {}, Led: func([]string) {},
		Assigned: func(MembershipEpoch, Assignment) {
			assigned = true
			fence(kmsg.Heartbeat)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer member.Close()
	fence(kmsg.SyncGroup)
	if err := member.Run(ctx); !assigned || !errors.Is(err, kerr.FencedInstanceID) {
		t.Fatalf("assigned is %t and Run returned %v; want the first fence outlived, and the second to be final", assigned, err)
	}
}

func TestARefusalOfOldMetadataLeavesThatOfTheLatest(t *testing.T) {
	old, latest := Metadata{Member: "m", Generation: 1}, Metadata{Member: "m", Generation: 2}
	member := &Member{metadata: latest, refusal: wake.New()}
	member.RejoinIfCurrent(old)
	if member.refusal.Take() {
		t.Error("metadata that is already replaced asked for a rebalance")
	}
	member.RejoinIfCurrent(latest)
	member.RejoinIfCurrent(old)
	if !member.refusal.Take() || !member.isRefused() {
		t.Error("the latest metadata was refused, and no rebalance will start")
	}
}
