package startup

import (
	"regexp"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// matching reads the topics whose names are the site's id and then a pattern.
func (s site) matching(b *streams.Builder, pattern string, options ...streams.StepOption) stream {
	return b.Stream(streams.NewTopicPattern(regexp.QuoteMeta(s.ID)+pattern, serde.String(), serde.String()), options...)
}

func awaitWaiting(in *apptest.Instance) {
	in.Until("the wait", func() bool {
		err := in.Ready()
		return err != nil && regexp.MustCompile(`waits for a topic.*no topic matches`).MatchString(err.Error())
	})
}

func TestAPatternWaitsForItsFirstTopic(t *testing.T) {
	s := newSite(t, 1)
	topology := s.build(func(b *streams.Builder) { s.matching(b, `\.late.*`, streams.StartAtLatest()).To(text(s.Out)) })
	before := s.footprint()
	stopped, in := s.Start(topology), s.Start(topology)
	awaitWaiting(stopped)
	stopped.Stop()
	awaitWaiting(in)
	in.Until("the warning", func() bool { return in.Logged("waiting for a topic") })
	apptest.Must(t, in.Live())
	apptest.Equal(t, s.footprint(), before)

	s.In = s.Topic("late1", 2)
	s.Send("a")
	s.Drained(in, s.In)
	s.Delete(s.In)
	awaitWaiting(in)
	s.In = s.Topic("late2", 1)
	s.Send("b")
	s.Drained(in, s.In)
	apptest.Equal(t, s.values(s.Out), []string{"a", "b"})
}

func TestAWaitDoesNotHideAMissingTopic(t *testing.T) {
	s := newSite(t, 1)
	s.wantRefusal(s.build(func(b *streams.Builder) { s.matching(b, `\.late.*`).To(text(s.Out + "-typo")) }), nil, "-typo", "does not exist")
}

func TestARouteBackIntoAPatternStopsTheApplication(t *testing.T) {
	s := newSite(t, 1)
	s.Send("a", "b")
	in := s.Start(s.build(func(b *streams.Builder) {
		s.matching(b, `\..*`).ToEach(func(streams.Record[string, string]) streams.Topic[string, string] { return text(s.Out) })
	}))
	apptest.WantError(t, in.Failure(), s.Out, "come back", "narrow the pattern")
	apptest.Equal(t, s.values(s.Out), []string{"a", "b"})
}

func TestAPatternLeavesOutTheTopicsOfAnEarlierTopology(t *testing.T) {
	s := newSite(t, 1)
	s.Send("a")
	s.countTo(counts{"a": 1}, s.counting())
	s.Send("b")
	copies := s.Topic("copies", 1)
	everything := s.build(func(b *streams.Builder) { s.matching(b, `(\.in|-.*)`).To(text(copies)) })
	in := s.Start(everything, streams.AcceptChanges("removed:counts"))
	s.Drained(in, s.In)
	in.Stop()
	apptest.Equal(t, s.values(copies), []string{"b"})
	apptest.Equal(t, s.Committed(s.changelog(), 0), -1)
}
