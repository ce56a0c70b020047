package startup

import (
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestNothingIsDoubledOnceLostOffsetsArePutBack(t *testing.T) {
	s := newSite(t, 3)
	copies := s.Topic("copies", 1)
	topology := s.build(func(b *streams.Builder) {
		in := b.Stream(text(s.In))
		in.To(text(copies))
		s.count(in)
	})
	for _, key := range []string{"a", "b", "c", "d"} {
		s.Send(apptest.Times(250, key)...)
	}
	s.countTo(counts{"a": 250, "b": 250, "c": 250, "d": 250}, topology)
	had := s.loseOffsets()
	for range 2 {
		s.wantRefusal(topology, nil, "counted twice", "commit the right ones, or reset the application")
	}
	s.commit(had)
	s.Send("a")
	s.countTo(counts{"a": 251, "b": 250, "c": 250, "d": 250}, topology)
	apptest.Equal(t, len(s.values(copies)), 1001)
}

func TestAStatelessApplicationDoesNotStartOver(t *testing.T) {
	s := newSite(t, 1)
	s.Send("a")
	s.drain(s.copying())
	s.Send("b")
	s.loseOffsets()
	s.wantRefusal(s.copying(), nil, s.In, "reset the application")
	_, err := admin.CreateSavepoint(t.Context(), s.app(s.copying()), filepath.Join(t.TempDir(), "saved"), admin.SavepointOptions{})
	apptest.WantError(t, err, "no offsets to save")

	apptest.Must(t, s.reset(s.copying(), admin.ResetOptions{To: admin.End()}))
	s.loseOffsets()
	s.wantRefusal(s.copying(), nil, s.In, "reset the application")

	apptest.Must(t, s.reset(s.copying(), admin.ResetOptions{Offsets: []admin.Offset{{Topic: s.In, Offset: 1}}}))
	s.drain(s.copying())
	apptest.Equal(t, s.values(s.Out), []string{"a", "b"})
}

func TestOffsetsThatAreLostAfterTheChecksStopTheTask(t *testing.T) {
	s := newSite(t, 1)
	tap := &kafkatest.Tap{}
	t.Cleanup(tap.Release)
	tap.On(kafkatest.Delay, kmsg.JoinGroup)
	late := s.Start(s.copying(), streams.ClientOptions(tap.Option()))
	late.Until("the join", func() bool { return tap.Count(kmsg.JoinGroup, kafkatest.Delay) > 0 })
	// Only now does the application first run, so the late instance has seen no record of that.
	s.Send("a")
	s.drain(s.copying())
	s.loseOffsets()
	tap.Rule(nil)
	tap.Release()
	apptest.WantError(t, late.Failure(), s.In, "expired or been deleted")
	apptest.Equal(t, s.values(s.Out), []string{"a"})
	apptest.Equal(t, s.Committed(s.In, 0), -1)
}

func TestWhatHasNeverHadAnOffsetStarts(t *testing.T) {
	s := newSite(t, 1)
	s.Send("first")
	tap := &kafkatest.Tap{}
	tap.On(kafkatest.Cut, kmsg.JoinGroup)
	uncommitted := s.Start(s.copying(), streams.ClientOptions(tap.Option()))
	uncommitted.Until("the join", func() bool { return tap.Count(kmsg.JoinGroup, kafkatest.Cut) > 0 })
	uncommitted.Stop()
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.Out, "", "another writer's"))
	s.drain(s.copying())

	grown, err := s.Admin.UpdatePartitions(t.Context(), 2, s.In)
	apptest.Must(t, err, grown.Error())
	kafkatest.Eventually(t, "the new partition", func() bool { return len(s.Offsets(s.In, true)) == 2 })
	kafkatest.ProduceToPartitions(t, s.Brokers, &kgo.Record{Topic: s.In, Partition: 1, Value: []byte("new partition")})
	s.drain(s.copying())

	s.Delete(s.In)
	kafkatest.Eventually(t, "the offsets to go with their topic", func() bool {
		if !kafkatest.Real() {
			_, _ = s.Admin.DeleteGroup(t.Context(), s.ID)
		}
		return len(s.offsets()) == 0
	})
	s.Topic("in", 1)
	s.Send("new topic")
	s.drain(s.copying())

	s.In = s.Topic("added", 1)
	s.Send("new input")
	s.drain(s.copying())
	apptest.Equal(t, s.values(s.Out), []string{"another writer's", "first", "new partition", "new topic", "new input"})
}

func TestTheFirstReleasesRecordIsJudgedByWhatWasWritten(t *testing.T) {
	s := newSite(t, 1)
	idle := s.Start(s.copying())
	idle.Runs(1)
	idle.Stop()
	s.forgetStarts()
	s.loseOffsets()
	s.Send("a")
	if !s.drain(s.copying()).Logged("begins as on a first start") {
		t.Error("it started over in silence")
	}

	s.forgetStarts()
	had := s.loseOffsets()
	s.wantRefusal(s.copying(), nil, s.In, "reset the application")
	s.commit(had)
	s.drain(s.copying())
	apptest.Equal(t, s.values(s.Out), []string{"a"})
}

func TestAResetByTheFirstReleaseVoidsTheRecordOfStarts(t *testing.T) {
	s := newSite(t, 1)
	s.Send("a")
	s.drain(s.copying())
	s.loseOffsets()
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.meta(), "epoch", `{"version":1,"value":"later"}`))
	s.drain(s.copying())
	apptest.Equal(t, s.values(s.Out), []string{"a", "a"})
}
