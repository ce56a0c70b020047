package consume_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// story is an application that lives through a truncation. It calls truncate once, which
// returns when the broker is back with partition 0 of a topic cut at an offset.
type story func(s *apptest.Site, truncate func(topic string, offset int64))

// The stories share one restart of one broker, as that is slow.
func TestTruncatedLogs(t *testing.T) {
	t.Parallel()
	// Kafka 3 keeps its leader epochs when a broker and its controller restart together.
	const brokerSession = 2500 * time.Millisecond
	kafka := kafkatest.StartCluster(t, kafkatest.Config{
		SeparateController: true, Properties: map[string]string{"broker.session.timeout.ms": fmt.Sprint(brokerSession.Milliseconds())},
	})
	stories := map[string]story{
		"an input, while running":  inputWhileRunning,
		"an input, while stopped":  inputWhileStopped,
		"an input that may be cut": inputThatMayBeCut,
		"an input of windows":      inputOfWindows,
		"an offset with no epoch":  offsetWithNoEpoch,
		"only unread input":        onlyUnreadInput,
		"a savepoint's input":      savepointsInput,
		"a repartition topic":      repartitionTopic,
		"a changelog":              changelogUnderItsWriter,
		"a changelog's marker":     changelogsMarker,
		"an input's marker":        inputsMarker,
		"a global table":           globalTable,
		"the meta topic":           metaTopic,
	}
	var prepared, ended sync.WaitGroup
	var cuts sync.Map
	restarted := make(chan struct{})
	for name, tell := range stories {
		prepared.Add(1)
		ended.Go(func() {
			done := sync.OnceFunc(prepared.Done)
			defer done()
			t.Run(name, func(t *testing.T) {
				tell(apptest.SiteOn(t, kafka.Addrs(), 1), func(topic string, offset int64) {
					cuts.Store(topic, offset)
					done()
					<-restarted
					awaitNewLeaderEpoch(t, kafka.Addrs(), topic)
				})
			})
		})
	}
	prepared.Wait()
	kafka.Kill(0)
	for topic, offset := range cuts.Range {
		if err := kafka.Truncate(0, topic.(string), 0, offset.(int64)); err != nil {
			t.Error(err)
		}
	}
	<-time.After(brokerSession) // No broker is left to ask whether the controller has fenced this one.
	if err := kafka.Restart(t.Context(), 0); err != nil {
		t.Error(err)
	}
	close(restarted)
	ended.Wait()
}

func awaitNewLeaderEpoch(t *testing.T, brokers []string, topic string) {
	client := kadm.NewClient(kafkatest.Client(t, brokers))
	kafkatest.Eventually(t, "a new leader epoch", func() bool {
		described, err := client.Metadata(t.Context(), topic)
		partition := described.Topics[topic].Partitions[0]
		return err == nil && partition.Leader >= 0 && partition.LeaderEpoch > 0
	})
}

// countHundred has an instance count 50 records that will stay, and 50 that will be lost.
func countHundred(s *apptest.Site, in *apptest.Instance) {
	s.Send(apptest.Times(50, "kept")...)
	s.Send(apptest.Times(50, "lost")...)
	s.WantCounts(in, counts{"kept": 50, "lost": 50})
}

// blindfolded starts an instance whose reads can be cut off, so that a log grows again before it looks.
func blindfolded(s *apptest.Site, built *streams.Topology, options ...streams.Option) (in *apptest.Instance, blind, unblind func()) {
	tap := &kafkatest.Tap{}
	in = s.Start(built, append(options, streams.ClientOptions(tap.Option()))...)
	return in, func() { tap.On(kafkatest.Cut, kmsg.Fetch, kmsg.OffsetForLeaderEpoch) }, func() { tap.Rule(nil) }
}

func inputWhileRunning(s *apptest.Site, truncate func(string, int64)) {
	in, blind, unblind := blindfolded(s, counting(s))
	countHundred(s, in)
	blind()
	truncate(s.In, 50)
	s.Send(apptest.Times(100, "new")...)
	unblind()
	apptest.WantError(s.T, in.Failure(), "offsets 50-99 of", s.In, "SkipLostInput")
	apptest.Equal(s.T, s.Committed(s.In, 0), 100)

	// The first remedy.
	s.WantCounts(s.Start(counting(s, streams.SkipLostInput())), counts{"kept": 50, "lost": 50, "new": 100})
}

func inputWhileStopped(s *apptest.Site, truncate func(string, int64)) {
	in := s.Start(counting(s))
	countHundred(s, in)
	in.Stop()
	truncate(s.In, 50)
	s.Send(apptest.Times(100, "new")...)
	apptest.WantError(s.T, s.Start(counting(s)).Failure(), "offsets 50-99 of", s.In, "reset")

	// The second remedy.
	s.Out = s.Topic("recounted", 1)
	plan, err := admin.PlanReset(s.T.Context(), s.App(counting(s)), admin.ResetOptions{To: admin.Start()})
	apptest.Must(s.T, err)
	apptest.Must(s.T, plan.Apply(s.T.Context()))
	s.WantCounts(s.Start(counting(s)), counts{"kept": 50, "new": 100})
}

func inputThatMayBeCut(s *apptest.Site, truncate func(string, int64)) {
	in := s.Start(counting(s, streams.SkipLostInput()))
	countHundred(s, in)
	truncate(s.In, 50)
	s.Send(apptest.Times(10, "new")...) // The log stays short of the committed offset.
	in.Until("the rewind", func() bool { return s.Committed(s.In, 0) == 60 })
	s.WantCounts(in, counts{"kept": 50, "lost": 50, "new": 10})
	dropped := in.Status().Counts.Dropped
	if len(dropped) != 1 || dropped[0].Reason != "truncated after it was read" || dropped[0].Count != 50 {
		s.T.Errorf("the drops are %+v", dropped)
	}
}

// The log stays short of the end that the watermarks' polls have seen, and must count as idle all the same.
func inputOfWindows(s *apptest.Site, truncate func(string, int64)) {
	hours := streams.TumblingWindows(time.Hour)
	in := s.Start(build(s, func(b *streams.Builder) {
		b.Stream(text(s.In), streams.SkipLostInput()).GroupBy(func(_, value string) string { return value }).
			WindowedBy(hours).Count("hours", streams.FinalResults(), streams.IdleTimeout(50*time.Millisecond)).
			To(streams.NewTopic(s.Out, streams.WindowedSerde(serde.String(), hours), serde.Int64()))
	}))
	closeWindow := func(key string, count int, at time.Time) {
		var records []*kgo.Record
		for range count {
			records = append(records, &kgo.Record{Topic: s.In, Value: []byte(key), Timestamp: at})
		}
		kafkatest.ProduceToPartitions(s.T, s.Brokers, records...)
		in.Until("the window of "+key, func() bool {
			isKeys := func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Key), key) }
			return slices.ContainsFunc(kafkatest.ReadAll(s.T, s.Brokers, s.Out), isKeys)
		})
	}
	start := time.Now().Add(-24 * time.Hour)
	closeWindow("kept", 50, start)
	closeWindow("lost", 50, start.Add(2*time.Hour))
	truncate(s.In, 50)
	closeWindow("new", 1, start.Add(4*time.Hour))
}

// The first release commits no epochs. An instance that starts from there still finds a later truncation.
func offsetWithNoEpoch(s *apptest.Site, truncate func(string, int64)) {
	first := s.Start(counting(s))
	countHundred(s, first)
	first.Stop()
	fetched, err := s.Admin.FetchOffsets(s.T.Context(), s.ID)
	offset := fetched[s.In][0].Offset
	if err != nil || offset.LeaderEpoch < 0 {
		s.T.Fatalf("the committed offset is %+v: %v", offset, err)
	}
	offset.LeaderEpoch = -1
	apptest.Must(s.T, s.Admin.CommitAllOffsets(s.T.Context(), s.ID, kadm.Offsets{s.In: {0: offset}}))
	in := s.Start(counting(s))
	s.Send("lost")
	s.WantCounts(in, counts{"kept": 50, "lost": 51})
	truncate(s.In, 50)
	apptest.WantError(s.T, in.Failure(), "offsets 50-100 of")
}

func onlyUnreadInput(s *apptest.Site, truncate func(string, int64)) {
	in := s.Start(counting(s))
	countHundred(s, in)
	in.Stop()
	s.Send("unread")
	truncate(s.In, 100)
	s.Send("new")
	s.WantCounts(s.Start(counting(s)), counts{"kept": 50, "lost": 50, "new": 1})
}

func savepointsInput(s *apptest.Site, truncate func(string, int64)) {
	ctx, dir := s.T.Context(), filepath.Join(s.T.TempDir(), "saved")
	in := s.Start(counting(s))
	countHundred(s, in)
	in.Stop()
	_, err := admin.CreateSavepoint(ctx, s.App(counting(s)), dir, admin.SavepointOptions{})
	apptest.Must(s.T, err)
	truncate(s.In, 50)
	s.Send(apptest.Times(100, "new")...)
	_, err = admin.PlanRestore(ctx, s.App(counting(s)), dir, admin.RestoreOptions{})
	apptest.WantError(s.T, err, "offsets 50-99 of", "give the partition offset 50")

	options := admin.RestoreOptions{Offsets: []admin.Offset{{Topic: s.In, Offset: 50}}}
	plan, err := admin.PlanRestore(ctx, s.App(counting(s)), dir, options)
	apptest.Must(s.T, err)
	apptest.Must(s.T, plan.Apply(ctx))
	s.WantCounts(s.Start(counting(s)), counts{"kept": 50, "lost": 50, "new": 100})
}

func repartitionTopic(s *apptest.Site, truncate func(string, int64)) {
	topic := s.ID + "-counts-repartition"
	unpurged := streams.MaintenanceInterval(time.Hour)
	in := s.Start(regrouping(s), unpurged)
	countHundred(s, in)
	in.Stop()
	truncate(topic, 0)
	var regrown []*kgo.Record
	for range 200 {
		regrown = append(regrown, kafkatest.Record(topic, "new", "new"))
	}
	kafkatest.Produce(s.T, s.Brokers, regrown...)
	apptest.WantError(s.T, s.Start(regrouping(s), unpurged).Failure(), "offsets 0-", topic, "restore a savepoint, or reset")
	_, err := admin.CreateSavepoint(s.T.Context(), s.App(regrouping(s)), filepath.Join(s.T.TempDir(), "saved"), admin.SavepointOptions{})
	apptest.WantError(s.T, err, topic, "truncated to 0")
}

// The running task has all its state, and its next commit would grow the changelog past the hole.
func changelogUnderItsWriter(s *apptest.Site, truncate func(string, int64)) {
	topic := s.ID + "-counts-changelog"
	session := streams.SessionTimeout(10 * time.Second)
	in := s.Start(counting(s), session)
	countHundred(s, in)
	truncate(topic, 0)
	var keys []string
	for i := range 100 {
		keys = append(keys, fmt.Sprint("k", i))
	}
	s.Send(keys...)
	apptest.WantError(s.T, in.Failure(), topic, "reset the application")
	apptest.WantError(s.T, s.Start(counting(s), streams.SessionTimeout(time.Second)).Failure(), topic, "reset the application")
}

func globalTable(s *apptest.Site, truncate func(string, int64)) {
	rows := s.Topic("rows", 1)
	joining := build(s, func(b *streams.Builder) {
		byKey := func(key, _ string) (string, bool) { return key, true }
		b.Stream(text(s.In)).LeftJoinGlobal(b.GlobalTable("rows", text(rows)), byKey, rowOrNone).To(text(s.Out))
	})
	write := func(keys ...string) {
		for _, key := range keys {
			kafkatest.Produce(s.T, s.Brokers, kafkatest.Record(rows, key, key))
		}
	}
	write("kept", "lost")
	in, blind, unblind := blindfolded(s, joining)
	in.Runs(1)
	blind()
	truncate(rows, 1)
	write("new", "newer")
	unblind()
	in.Until("the table to be read again", func() bool {
		return in.Logged("truncated to offset 1") && in.Logged("reading the topic again")
	})
	in.Runs(1)
	s.Send("kept", "lost", "new")
	apptest.Equal(s.T, values(kafkatest.ReadCount(s.T, s.Brokers, s.Out, 3)), []string{"kept", "none", "new"})
}

func metaTopic(s *apptest.Site, truncate func(string, int64)) {
	topic := topology.MetaTopic(s.ID)
	in := s.Start(counting(s))
	countHundred(s, in)
	limit := func(perSecond int) {
		apptest.Must(s.T, admin.SetLimits(s.T.Context(), s.App(counting(s)), admin.Limits{Input: &perSecond}))
		in.Until(fmt.Sprint("the limit of ", perSecond), func() bool { return in.InputProgress().Limit == perSecond })
	}
	cut := s.Offsets(topic, true)[0]
	limit(1000)
	limit(2000)
	truncate(topic, cut)
	limit(3000) // It takes an offset that the instance has passed.
}
