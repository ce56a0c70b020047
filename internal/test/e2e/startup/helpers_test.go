package startup

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type (
	counts = map[string]int64
	stream = streams.Stream[string, string]
)

type site struct{ *apptest.Site }

func newSite(t *testing.T, partitions int32) site { return site{apptest.NewSite(t, partitions)} }

// fakeSite is on kfake even when there is a real broker, to imitate another.
func fakeSite(t *testing.T, options ...kfake.Opt) (site, *kfake.Cluster) {
	t.Parallel()
	fake := kafkatest.Fake(t, options...)
	return site{apptest.SiteOn(t, fake.ListenAddrs(), 1)}, fake
}

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func (s site) build(steps func(*streams.Builder)) *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder()
	steps(b)
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func (s site) copying() *streams.Topology {
	return s.build(func(b *streams.Builder) { b.Stream(text(s.In)).To(text(s.Out)) })
}

// count goes through a repartition topic, and writes to the site's output.
func (s site) count(in stream, options ...streams.StepOption) {
	in.GroupBy(func(_, value string) string { return value }).Count("counts", options...).
		ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
}

func (s site) counting(options ...streams.StepOption) *streams.Topology {
	return s.build(func(b *streams.Builder) { s.count(b.Stream(text(s.In)), options...) })
}

func (s site) changelog() string   { return s.ID + "-counts-changelog" }
func (s site) repartition() string { return s.ID + "-counts-repartition" }
func (s site) meta() string        { return s.ID + "-meta" }

// drain runs an instance until it has committed all of the input.
func (s site) drain(topology *streams.Topology, options ...streams.Option) *apptest.Instance {
	s.T.Helper()
	in := s.Start(topology, options...)
	s.Drained(in, s.In)
	in.Stop()
	return in
}

func (s site) countTo(want counts, topology *streams.Topology, options ...streams.Option) *apptest.Instance {
	s.T.Helper()
	in := s.Start(topology, options...)
	s.WantCounts(in, want)
	in.Stop()
	return in
}

func (s site) values(topic string) (all []string) {
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, topic) {
		all = append(all, string(r.Value))
	}
	return all
}

func (s site) app(topology *streams.Topology, options ...streams.Option) *streams.App {
	app, err := streams.New(s.ID, topology, append([]streams.Option{streams.Brokers(s.Brokers...)}, options...)...)
	apptest.Must(s.T, err)
	return app
}

func (s site) reset(topology *streams.Topology, to admin.ResetOptions, options ...streams.Option) error {
	plan, err := admin.PlanReset(s.T.Context(), s.app(topology, options...), to)
	if err != nil {
		return err
	}
	return plan.Apply(s.T.Context())
}

func (s site) offsets() kadm.Offsets {
	listed, _ := s.Admin.FetchOffsets(s.T.Context(), s.ID) // A group that does not exist has none.
	return listed.Offsets()
}

// loseOffsets deletes the group, as the broker does when its offsets expire, and returns what it had.
func (s site) loseOffsets() kadm.Offsets {
	had := s.offsets()
	_, err := s.Admin.DeleteGroup(s.T.Context(), s.ID)
	apptest.Must(s.T, err)
	return had
}

func (s site) loseOffset(topic string, partition int32) {
	deleted, err := s.Admin.DeleteOffsets(s.T.Context(), s.ID, kadm.TopicsSet{topic: {partition: {}}})
	apptest.Must(s.T, err, deleted.Error())
}

func (s site) commit(offsets kadm.Offsets) {
	apptest.Must(s.T, s.Admin.CommitAllOffsets(s.T.Context(), s.ID, offsets))
}

func (s site) config(topic, name string) string {
	described, err := s.Admin.DescribeTopicConfigs(s.T.Context(), topic)
	apptest.Must(s.T, err)
	for _, c := range described[0].Configs {
		if c.Key == name {
			return c.MaybeValue()
		}
	}
	return ""
}

// footprint is all that a start could write: the site's topics with their ends, and the group's offsets.
type footprint struct {
	IDs     map[string]kadm.TopicID
	Ends    map[string]map[int32]int64
	Offsets kadm.Offsets
}

func (s site) footprint() footprint {
	f := footprint{IDs: map[string]kadm.TopicID{}, Ends: map[string]map[int32]int64{}}
	for name, topic := range s.Topics() {
		if strings.HasPrefix(name, s.ID) {
			kafkatest.ReadAll(s.T, s.Brokers, name) // It waits for the markers of the last transactions.
			f.IDs[name] = topic.ID
			f.Ends[name] = s.Offsets(name, true)
		}
	}
	f.Offsets = s.offsets()
	return f
}

// wantRefusal checks that a start fails with an error that mentions each of the parts, and writes nothing.
func (s site) wantRefusal(topology *streams.Topology, options []streams.Option, parts ...string) {
	s.T.Helper()
	before := s.footprint()
	// A short changelog is doubted for three sessions.
	options = append([]streams.Option{streams.SessionTimeout(500 * time.Millisecond)}, options...)
	apptest.WantError(s.T, s.Start(topology, options...).Failure(), parts...)
	apptest.Equal(s.T, s.footprint(), before)
}
