package startup

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// Apache Kafka refuses this value, which is Redpanda's default.
func TestTombstonesThatAreKeptForEverNeverExpireState(t *testing.T) {
	s, _ := fakeSite(t)
	kafkatest.CreateTopic(t, s.Brokers, s.changelog(), 1, "cleanup.policy=compact", "delete.retention.ms=-1")
	rows := s.Topic("rows", 1, "cleanup.policy=compact", "delete.retention.ms=-1")
	topology := s.build(func(b *streams.Builder) {
		s.count(b.Stream(text(s.In)))
		b.GlobalTable("rows", text(rows))
	})
	dirs := []streams.Option{streams.StateDir(t.TempDir()), streams.StateDir(t.TempDir())}
	for round := range int64(4) {
		s.Send("a")
		kafkatest.Produce(t, s.Brokers, kafkatest.Record(rows, "k", "v"))
		if s.countTo(counts{"a": round + 1}, topology, dirs[round%2]).Logged("local state cannot be used") {
			t.Fatal("state was wiped")
		}
	}
}

// refuseConfigs has the cluster refuse any topic that has one of the configs, or any at all if none is named.
func refuseConfigs(fake *kfake.Cluster, code *kerr.Error, names ...string) *kfake.FaultHandle {
	return fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: code, Count: -1, When: func(r kmsg.Request) bool {
		return len(names) == 0 || slices.ContainsFunc(r.(*kmsg.CreateTopicsRequest).Topics[0].Configs,
			func(config kmsg.CreateTopicsRequestTopicConfig) bool { return slices.Contains(names, config.Name) })
	}})
}

func TestOnlyTheRefusedOptionalConfigsAreDropped(t *testing.T) {
	t.Parallel()
	for _, code := range []*kerr.Error{kerr.PolicyViolation, kerr.InvalidConfig, kerr.InvalidRequest} {
		t.Run(code.Message, func(t *testing.T) {
			s, fake := fakeSite(t)
			refuseConfigs(fake, code, "segment.bytes", cluster.FutureLimitConfig)
			chosen := streams.ChangelogConfig("segment.bytes", "2000000")
			s.wantRefusal(s.counting(chosen), nil, s.changelog(), "correct the topic's settings")
			s.Send("a")
			s.countTo(counts{"a": 1}, s.counting())
			apptest.Must(t, s.reset(s.counting(), admin.ResetOptions{To: admin.Start()}))
			s.countTo(counts{"a": 1}, s.counting())
			apptest.Equal(t, s.config(s.repartition(), "retention.ms"), "-1")
			apptest.Equal(t, s.config(s.repartition(), cluster.PastLimitConfig), cluster.NoLimit)
		})
	}
}

func TestNothingIsDeletedThatCannotBeMadeAgain(t *testing.T) {
	s := newSite(t, 1)
	s.Send("a")
	s.countTo(counts{"a": 1}, s.counting())
	dir := filepath.Join(t.TempDir(), "saved")
	_, err := admin.CreateSavepoint(t.Context(), s.app(s.counting()), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	before := s.footprint()
	impossible := s.counting(streams.StepReplicationFactor(9))
	apptest.WantError(t, s.reset(impossible, admin.ResetOptions{To: admin.Start()}), "nothing has been deleted", "ReplicationFactor")
	_, err = admin.PlanRestore(t.Context(), s.app(impossible), dir, admin.RestoreOptions{})
	apptest.WantError(t, err, "nothing has been deleted", "ReplicationFactor")
	apptest.Equal(t, s.footprint(), before)
}

func TestAPolicyThatComesAfterThePlanStopsTheResetInTime(t *testing.T) {
	s, fake := fakeSite(t)
	s.Send("a")
	s.countTo(counts{"a": 1}, s.counting())
	plan, err := admin.PlanReset(t.Context(), s.app(s.counting()), admin.ResetOptions{To: admin.Start()})
	apptest.Must(t, err)
	before := s.footprint()
	refuseConfigs(fake, kerr.PolicyViolation)
	apptest.WantError(t, plan.Apply(t.Context()), "nothing has changed", "POLICY_VIOLATION")
	apptest.Equal(t, s.footprint(), before)
	s.Send("a")
	s.countTo(counts{"a": 2}, s.counting())
}

func TestOnABrokerWithStrictSettings(t *testing.T) {
	t.Parallel()
	properties := timeoutLimits()
	properties["log.message.timestamp.type"] = "LogAppendTime"
	for _, name := range cluster.TimestampLimitConfigs() {
		properties["log."+name] = "3600000"
	}
	users := []kafkatest.User{{Name: "app", Password: "secret"}}
	strict := kafkatest.StartCluster(t, kafkatest.Config{Properties: properties, Users: users})
	brokers := strict.AdminAddrs()
	t.Run("missing rights", func(t *testing.T) { site{apptest.SiteOn(t, brokers, 1)}.wantRightsChecked(strict.Addrs()) })
	t.Run("a topic that inherits LogAppendTime", func(t *testing.T) {
		s := site{apptest.SiteOn(t, brokers, 1)}
		kafkatest.CreateTopic(t, brokers, s.changelog(), 1, "cleanup.policy=compact")
		s.wantRefusal(s.counting(), nil, s.changelog(), "CreateTime")
	})
	for name, madeBeforehand := range map[string]bool{"old events and new topics": false, "old events and existing topics": true} {
		t.Run(name, func(t *testing.T) {
			s := site{apptest.SiteOn(t, brokers, 1)}
			if madeBeforehand {
				kafkatest.CreateTopic(t, brokers, s.changelog(), 1, "cleanup.policy=compact", "message.timestamp.type=CreateTime")
				kafkatest.CreateTopic(t, brokers, s.repartition(), 1, "retention.ms=-1", "message.timestamp.type=CreateTime")
			}
			dated := s.build(func(b *streams.Builder) {
				s.count(b.Stream(text(s.In).WithTimestamp(func(r streams.Record[string, string]) (time.Time, error) {
					return time.Now().AddDate(0, 0, map[string]int{"old": -30, "early": 30}[r.Value]), nil
				})))
			})
			s.Send("old", "early")
			s.countTo(counts{"old": 1, "early": 1}, dated)
			for _, r := range kafkatest.ReadAll(t, brokers, s.changelog()) {
				if time.Since(r.Timestamp).Abs() < 24*time.Hour {
					t.Errorf("the row of %q is dated %v", r.Key, r.Timestamp)
				}
			}
		})
	}
	t.Run("timeouts", func(t *testing.T) { site{apptest.SiteOn(t, brokers, 1)}.wantTimeoutsRefused() })
}

func TestALimitThatATopicHasOfItsOwnStaysAndIsReported(t *testing.T) {
	s := newSite(t, 1)
	s.Send("a")
	in := s.countTo(counts{"a": 1}, s.counting(streams.ChangelogConfig(cluster.PastLimitConfig, "86400000")))
	apptest.Equal(t, s.config(s.changelog(), cluster.PastLimitConfig), "86400000")
	if !in.Logged("a limit of its own on timestamps") {
		t.Error("there was no warning")
	}
}

func without(key kmsg.Key) kfake.Opt {
	versions := kversion.Tip()
	versions.SetMaxKeyVersion(key.Int16(), -1)
	return kfake.MaxVersions(versions)
}

func TestRepartitionTopicsThatCannotBePurgedAreReported(t *testing.T) {
	t.Parallel()
	for warning, code := range map[string]*kerr.Error{
		"do not take DeleteRecords":   nil,
		"not allowed to purge":        kerr.PolicyViolation,
		"DeleteRecords keeps failing": kerr.UnknownServerError,
	} {
		t.Run(warning, func(t *testing.T) {
			var options []kfake.Opt
			if code == nil {
				options = append(options, without(kmsg.DeleteRecords))
			}
			s, fake := fakeSite(t, options...)
			fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteRecords}, Err: code, Count: -1})
			s.Send("a")
			in := s.Start(s.counting())
			in.Until("the warning", func() bool { return in.Logged(warning) && in.Logged("topics:["+s.repartition()) })
			s.Send("a")
			s.WantCounts(in, counts{"a": 2})
		})
	}
}

func TestABrokerWithoutDescribeConfigsIsUsed(t *testing.T) {
	s, _ := fakeSite(t, without(kmsg.DescribeConfigs))
	s.Send("a")
	if !s.countTo(counts{"a": 1}, s.counting()).Logged("they are unchecked") {
		t.Error("there was no warning")
	}
}

func TestRequirementsListIdempotentWrite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		versions *kversion.Versions
		want     streams.RequiredGrant
	}{
		"today":     {kversion.Tip(), streams.RequiredGrant{Optional: []string{"IdempotentWrite"}}},
		"Kafka 2.7": {kversion.V2_7_0(), streams.RequiredGrant{Needed: []string{"IdempotentWrite"}}},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := fakeSite(t, kfake.MaxVersions(c.versions))
			needs, err := s.app(s.copying()).Requirements(t.Context())
			apptest.Must(t, err)
			c.want.Resource = "cluster"
			c.want.Name = "kafka-cluster"
			apptest.Equal(t, needs.Grants[len(needs.Grants)-1], c.want)
		})
	}
}
