package runtime_test

import (
	"net"
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func TestMissingTopicsAreNamed(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in, out := s.In, s.Out
	s.In = in + "-typo"
	apptest.WantError(t, s.Start(counting(s)).Failure(), "input topic", s.In, "create it")
	s.In = in
	s.Out = out + "-typo"
	apptest.WantError(t, s.Start(counting(s)).Failure(), "output topic", s.Out, "create it")
	if s.Topics().Has(changelog(s)) {
		t.Error("a refused start made internal topics")
	}
}

func TestUnreachableBrokerIsReported(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	apptest.Must(t, err)
	s := &apptest.Site{T: t, ID: "app", In: "in", Out: "out", Brokers: []string{listener.Addr().String()}}
	t.Run("silent", func(t *testing.T) {
		apptest.WantError(t, s.Start(copying(s), streams.StartTimeout(300*time.Millisecond)).Failure(), s.Brokers[0], "check the addresses")
	})
	apptest.Must(t, listener.Close())
	apptest.WantError(t, s.Start(copying(s), streams.StartTimeout(time.Second)).Failure(), s.Brokers[0], "refused", "check the addresses")
}

func TestStateDirectoryInUseIsRefused(t *testing.T) {
	s, dir := apptest.NewSite(t, 1), t.TempDir()
	s.Start(counting(s), streams.StateDir(dir)).Runs(1)
	apptest.WantError(t, s.Start(counting(s), streams.StateDir(dir)).Failure(), "in use", "its own StateDir")
}

func TestUnfitInternalTopicsAreRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		topic      string
		partitions int32
		configs    []string
		want       string
	}{
		"wrong size": {"-counts-changelog", 3, []string{"cleanup.policy=compact"}, "has 3 partitions"},
		"expiring changelog": {"-counts-changelog", 2, []string{"cleanup.policy=delete", "retention.ms=1000000"},
			"cleanup.policy to compact"},
		"compacted repartition": {"-counts-repartition", 2, []string{"cleanup.policy=compact"}, "cleanup.policy to delete"},
		"broker's time":         {"-counts-repartition", 2, []string{"message.timestamp.type=LogAppendTime"}, "CreateTime"},
	} {
		t.Run(name, func(t *testing.T) {
			s := apptest.NewSite(t, 2)
			kafkatest.CreateTopic(t, s.Brokers, s.ID+c.topic, c.partitions, c.configs...)
			apptest.WantError(t, s.Start(regrouping(s)).Failure(), s.ID+c.topic, c.want)
		})
	}
}

func config(s *apptest.Site, topic, name string) string {
	described, err := s.Admin.DescribeTopicConfigs(s.T.Context(), topic)
	apptest.Must(s.T, err)
	for _, c := range described[0].Configs {
		if c.Key == name {
			return c.MaybeValue()
		}
	}
	return ""
}

func TestInternalTopicsTakeTheirStepsSettings(t *testing.T) {
	s := apptest.NewSite(t, 2)
	topology := regrouping(s, streams.Partitions(3), streams.StepReplicationFactor(1), streams.ChangelogConfig("segment.ms", "7000000"))
	s.Start(topology, streams.InternalTopicConfig("segment.ms", "9000000")).Runs(5)
	apptest.Equal(t, len(s.Topics()[changelog(s)].Partitions), 3)
	apptest.Equal(t, config(s, changelog(s), "cleanup.policy"), "compact")
	apptest.Equal(t, config(s, changelog(s), "segment.ms"), "7000000")
	apptest.Equal(t, config(s, s.ID+"-counts-repartition", "segment.ms"), "9000000")

	other := apptest.SiteOn(t, s.Brokers, 1)
	apptest.WantError(t, other.Start(counting(other, streams.StepReplicationFactor(9))).Failure(), changelog(other), "ReplicationFactor")
}

func TestBackfillOfOldEventsIsKeptUntilItIsRead(t *testing.T) {
	s := apptest.NewSite(t, 1)
	s.In, s.Out = s.Topic("archive", 1, "retention.ms=-1"), s.Topic("results", 1, "retention.ms=-1")
	old := time.Now().AddDate(0, 0, -30).Truncate(time.Millisecond)
	var records []*kgo.Record
	for range 100 {
		records = append(records, &kgo.Record{Topic: s.In, Value: []byte("k"), Timestamp: old})
	}
	kafkatest.Produce(t, s.Brokers, records...)
	s.WantCounts(s.Start(regrouping(s)), counts{"k": 100})
	for _, topic := range []string{s.ID + "-counts-repartition", changelog(s)} {
		apptest.Equal(t, config(s, topic, "retention.ms"), "-1")
	}
	apptest.Equal(t, kafkatest.ReadAll(t, s.Brokers, changelog(s))[0].Timestamp, old)
}

func TestInputLostToRetentionIsReportedOrSkippedOnRequest(t *testing.T) {
	s, keys := apptest.NewSite(t, 1), numbered(100)
	s.Send(keys[:50]...)
	first := s.Start(copying(s))
	s.Drained(first, s.In)
	first.Stop()
	s.Send(keys[50:]...)
	deleted, err := s.Admin.DeleteRecords(t.Context(), kadm.Offsets{s.In: {0: {Topic: s.In, At: 80}}})
	apptest.Must(t, err, deleted.Error())
	apptest.WantError(t, s.Start(copying(s)).Failure(), "offsets 50-79", s.In, "SkipLostInput")

	in := s.Start(copying(s, streams.SkipLostInput()))
	s.Drained(in, s.In)
	apptest.Equal(t, output(s), append(keys[:50], keys[80:]...))
	apptest.Equal(t, in.Status().Counts.Dropped[0].Count, 30)
}

func grow(s *apptest.Site, topic string, partitions int) {
	responses, err := s.Admin.UpdatePartitions(s.T.Context(), partitions, topic)
	apptest.Must(s.T, err, responses.Error())
	kafkatest.Eventually(s.T, "the new partitions", func() bool { return len(s.Offsets(topic, true)) == partitions })
}

func TestGrownInputStopsAStatefulApplication(t *testing.T) {
	s, want := apptest.NewSite(t, 4), counts{}
	in := s.Start(counting(s))
	tally(s, want, apptest.Times(10, "user-1")...)
	s.WantCounts(in, want)
	grow(s, s.In, 6)
	for _, err := range []error{in.Failure(), s.Start(counting(s)).Failure()} {
		apptest.WantError(t, err, changelog(s), "has 4 partitions", s.In, "has 6")
	}
	apptest.Equal(t, len(s.Topics()[changelog(s)].Partitions), 4)
}

func TestStatelessApplicationTakesUpNewPartitionsAndTopics(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in := s.Start(build(s, func(b *streams.Builder) {
		b.Stream(streams.NewTopicPattern(regexp.QuoteMeta(s.ID)+`\..*`, serde.String(), serde.String()), streams.StartAtLatest()).
			To(text(s.Out))
	}))
	in.Runs(1)
	s.Send("a")
	s.Drained(in, s.In)
	grow(s, s.In, 2)
	kafkatest.ProduceToPartitions(t, s.Brokers, &kgo.Record{Topic: s.In, Partition: 1, Value: []byte("b")})
	s.Drained(in, s.In)
	later := s.Topic("later", 1)
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(later, "c", "c"))
	s.Drained(in, later)
	apptest.Equal(t, output(s), []string{"a", "b", "c"})
}

func TestOutputGoesByJavasHashAndChangelogsByTask(t *testing.T) {
	s := apptest.NewSite(t, 12)
	kafkatest.ProduceToPartitions(t, s.Brokers, &kgo.Record{Topic: s.In, Partition: 9, Key: []byte("user-4"), Value: []byte("x")})
	verifying := build(s, func(b *streams.Builder) { b.Stream(text(s.In), streams.VerifyPartitioning()).To(text(s.Out)) })
	apptest.WantError(t, s.Start(verifying).Failure(), "partition 9", "belongs in partition 7", "Repartition")

	s.Drained(s.Start(counting(s)), s.In)
	apptest.Equal(t, kafkatest.ReadAll(t, s.Brokers, s.Out)[0].Partition, 7)
	apptest.Equal(t, kafkatest.ReadAll(t, s.Brokers, changelog(s))[0].Partition, 9)
}

func TestFirstStartPositionHoldsThroughARestart(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for name, c := range map[string]struct {
		start streams.StepOption
		want  []string
	}{
		"earliest":         {streams.StepOption{}, []string{"old", "recent", "new"}},
		"latest":           {streams.StartAtLatest(), []string{"new"}},
		"a time":           {streams.StartAt(now.Add(-time.Hour)), []string{"recent", "new"}},
		"a time with none": {streams.StartAt(now.Add(time.Hour)), []string{"new"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := apptest.NewSite(t, 1)
			kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: s.In, Value: []byte("old"), Timestamp: now.Add(-2 * time.Hour)})
			s.Send("recent")
			first := s.Start(copying(s, c.start))
			first.Runs(1)
			first.Stop()
			s.Send("new")
			s.Drained(s.Start(copying(s, c.start)), s.In)
			apptest.Equal(t, output(s), c.want)
		})
	}
}

func TestNullsHeadersAndRoutesSurviveTheBroker(t *testing.T) {
	s := apptest.NewSite(t, 1)
	other := s.Topic("other", 1)
	headers := []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}}
	kafkatest.Produce(t, s.Brokers,
		&kgo.Record{Topic: s.In, Value: []byte{}, Headers: headers}, &kgo.Record{Topic: s.In, Key: []byte{}},
		kafkatest.Record(s.In, "k", other), kafkatest.Record(s.In, "k", other+"-typo"))
	in := s.StartTapped(build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).Repartition("through").ToEach(func(r streams.Record[string, string]) streams.Topic[string, string] {
			if r.Value != "" {
				return text(r.Value)
			}
			return text(s.Out)
		})
	}))
	apptest.WantError(t, in.Failure(), other+"-typo", "does not exist")
	got := kafkatest.ReadAll(t, s.Brokers, s.Out)
	apptest.Equal(t, len(got), 2)
	nulls := []bool{
		got[0].Key == nil, got[0].Value == nil, got[0].Headers[0].Value == nil, got[0].Headers[1].Value == nil,
		got[1].Key == nil, got[1].Value == nil,
	}
	apptest.Equal(t, nulls, []bool{true, false, true, false, false, true})
	apptest.Equal(t, len(kafkatest.ReadAll(t, s.Brokers, other)), 1)
	apptest.Equal(t, in.Tap.Count(kmsg.LeaveGroup, kafkatest.Pass), 1)
}
