package startup

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func (s site) alter(topic, name, value string) {
	altered, err := s.Admin.AlterTopicConfigs(s.T.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	apptest.Must(s.T, err, altered[0].Err)
	kafkatest.Eventually(s.T, "the config", func() bool { return s.config(topic, name) == value })
}

func (s site) changeOffset(topic string, change func(*kadm.Offset)) {
	offset := s.offsets()[topic][0]
	change(&offset)
	s.commit(kadm.Offsets{topic: {0: offset}})
}

func (s site) forgetStarts() {
	var tombstones []string
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.meta()) {
		if key := string(r.Key); key == "tracked" || strings.HasPrefix(key, "started/") {
			tombstones = append(tombstones, key)
		}
	}
	for _, key := range tombstones {
		r := kafkatest.Record(s.meta(), key, "")
		r.Value = nil
		kafkatest.Produce(s.T, s.Brokers, r)
	}
}

// The refused deploy has a store to add, and a stateless sub-topology with input waiting and nothing wrong with it.
func TestARefusedDeployWritesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		harm func(site)
		want string
	}{
		"all offsets lost": {func(s site) { s.loseOffsets() }, "expired or been deleted"},
		"one offset lost":  {func(s site) { s.loseOffset(s.In, 0) }, "the application has run"},
		"state and no offsets": {func(s site) {
			s.forgetStarts()
			s.loseOffset(s.repartition(), 0)
		}, "holds state"},
		"offsets and record lost": {func(s site) {
			s.loseOffsets()
			s.Delete(s.meta())
		}, "holds state"},
		"offset past the end": {func(s site) { s.changeOffset(s.In, func(o *kadm.Offset) { o.At = 99 }) }, "truncated or replaced"},
		"input deleted": {func(s site) {
			s.Send("lost")
			deleted, err := s.Admin.DeleteRecords(s.T.Context(), kadm.Offsets{s.In: {0: {Topic: s.In, At: 3}}})
			apptest.Must(s.T, err, deleted.Error())
		}, "SkipLostInput"},
		"short changelog": {func(s site) {
			entry := "@" + cluster.TopicID(s.Topics()[s.changelog()].ID).String()
			s.changeOffset(s.repartition(), func(o *kadm.Offset) { o.Metadata = offsetmeta.Add(o.Metadata, map[string]int64{entry: 50}) })
		}, "reached 50"},
		"changelog deleted": {func(s site) { s.Delete(s.changelog()) }, "has been deleted"},
		"unfit config":      {func(s site) { s.alter(s.changelog(), "message.timestamp.type", "LogAppendTime") }, "CreateTime"},
		"output missing":    {func(s site) { s.Delete(s.Out) }, "does not exist"},
		"unfinished reset": {func(s site) {
			kafkatest.Produce(s.T, s.Brokers, kafkatest.Record(s.meta(), "operation", `{"version":1,"value":"reset"}`))
		}, "begun and not ended"},
		"unsafe change": {func(s site) {
			gone := `{"version":1,"value":{"since":1,"kind":"key-value","logged":true}}`
			kafkatest.Produce(s.T, s.Brokers, kafkatest.Record(s.meta(), "store/gone", gone))
		}, "removed:gone"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.Send("a", "b")
			s.countTo(counts{"a": 1, "b": 1}, s.counting())
			other, copies := s.Topic("other", 1), s.Topic("copies", 1)
			kafkatest.Produce(t, s.Brokers, kafkatest.Record(other, "k", "waiting"))
			c.harm(s)
			next := s.build(func(b *streams.Builder) {
				s.count(b.Stream(text(s.In)))
				b.Stream(text(other)).To(text(copies))
				b.Stream(text(s.Topic("third", 1))).GroupByKey().Count("added")
			})
			s.wantRefusal(next, nil, c.want)

			report, err := admin.Check(t.Context(), s.app(next, streams.SessionTimeout(100*time.Millisecond)))
			apptest.Must(t, err)
			if name != "unsafe change" && !strings.Contains(strings.Join(report.Problems, "\n"), c.want) {
				t.Errorf("check finds only %q", report.Problems)
			}
		})
	}
}

func TestARefusedFirstStartWritesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step   streams.StepOption
		before func(site)
		want   string
	}{
		"too many replicas": {step: streams.StepReplicationFactor(9), want: "ReplicationFactor"},
		"an unfit config":   {step: streams.ChangelogConfig("message.timestamp.type", "LogAppendTime"), want: "CreateTime"},
		"a topic of the wrong size": {
			before: func(s site) { kafkatest.CreateTopic(s.T, s.Brokers, s.changelog(), 3) }, want: "has 3 partitions",
		},
		"the offsets of Kafka Streams": {
			before: func(s site) {
				s.commit(kadm.Offsets{s.In: {0: {Topic: s.In, At: 1, LeaderEpoch: -1, Metadata: offsetmeta.Encode(5, nil)}}})
			},
			want: "takeover",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.Send("a")
			if c.before != nil {
				c.before(s)
			}
			s.wantRefusal(s.counting(c.step), nil, c.want)
		})
	}
}

func TestADeniedTransactionalIDIsFoundBeforeAnyWrite(t *testing.T) {
	s, fake := fakeSite(t)
	forTransaction := func(r kmsg.Request) bool { return r.(*kmsg.FindCoordinatorRequest).CoordinatorType == 1 }
	fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.FindCoordinator}, When: forTransaction, Err: kerr.TransactionalIDAuthorizationFailed, Count: -1,
	})
	s.Send("a")
	s.wantRefusal(s.counting(), nil, "transactional id", "Requirements")
	s.countTo(counts{"a": 1}, s.counting(), streams.AtLeastOnce())
}

func TestTimeoutsThatTheBrokerRefusesAreFoundBeforeAnyWrite(t *testing.T) {
	s, _ := fakeSite(t, kfake.BrokerConfigs(timeoutLimits()))
	s.wantTimeoutsRefused()
}

func timeoutLimits() map[string]string {
	return map[string]string{"group.max.session.timeout.ms": "60000", "transaction.max.timeout.ms": "60000"}
}

func (s site) wantTimeoutsRefused() {
	s.wantRefusal(s.counting(), []streams.Option{streams.SessionTimeout(2 * time.Minute)}, "group.max.session.timeout.ms")
	s.wantRefusal(s.counting(), []streams.Option{streams.TransactionTimeout(2 * time.Minute)}, "transaction.max.timeout.ms")
}

// wantRightsChecked starts as a user who may make and write topics, and is then given the other rights.
func (s site) wantRightsChecked(secured []string) {
	allow := func(acls *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
		acls.Allow("User:app").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(operations...)
		created, err := s.Admin.CreateACLs(s.T.Context(), acls)
		apptest.Must(s.T, err, created[0].Err)
		kafkatest.Eventually(s.T, "the grant", func() bool {
			described, err := s.Admin.DescribeACLs(s.T.Context(), acls.AllowHosts())
			return err == nil && len(described[len(described)-1].Described) > 0
		})
	}
	allow(kadm.NewACLs().Topics(s.ID), kadm.OpCreate, kadm.OpWrite)
	allow(kadm.NewACLs().Topics(s.ID+"-"), kadm.OpRead)
	allow(kadm.NewACLs().Groups(s.ID), kadm.OpDescribe)
	user := s
	user.Site = new(*s.Site)
	user.Brokers = secured
	login := streams.SASLPlain(streams.Password("app", "secret"))
	s.Send("a")
	before := s.footprint()
	apptest.WantError(s.T, user.Start(s.counting(), login).Failure(), "read topic", s.In, "join group", "transactional id")
	apptest.Equal(s.T, s.footprint(), before)

	allow(kadm.NewACLs().Topics(s.In), kadm.OpRead)
	allow(kadm.NewACLs().Groups(s.ID), kadm.OpRead)
	allow(kadm.NewACLs().TransactionalIDs(s.ID), kadm.OpWrite)
	s.WantCounts(user.Start(s.counting(), login), counts{"a": 1})
}
