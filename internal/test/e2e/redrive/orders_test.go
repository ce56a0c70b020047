package redrive_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// compactingSite has a meta topic that the brokers compact at once.
type compactingSite struct {
	*apptest.Site
	fixed *streams.Topology
	// clean runs kfake's cleaner. Kafka's runs by itself.
	clean func()
}

func newCompactingSite(t *testing.T) compactingSite {
	t.Parallel()
	s := compactingSite{clean: func() {}}
	if kafkatest.Real() {
		s.Site = apptest.SiteOn(t, kafkatest.Brokers(t), 1)
	} else {
		fake := kafkatest.Fake(t)
		s.Site = apptest.SiteOn(t, fake.ListenAddrs(), 1)
		s.clean = fake.Compact
	}
	s.Topic("dead", 3)
	kafkatest.CreateTopic(t, s.Brokers, s.meta(), 1, "cleanup.policy=compact", "segment.ms=50", "min.cleanable.dirty.ratio=0")
	s.fixed = tallying(s.Site, never, never)
	return s
}

func (s compactingSite) meta() string { return s.ID + "-meta" }

// fail makes ten letters, and returns their counts.
func (s compactingSite) fail(prefix string) counts {
	want := sendKeys(s.Site, "bad "+prefix, 10)
	in := s.Start(tallying(s.Site, is("bad"), never))
	drained(s.Site, in)
	in.Stop()
	return want
}

func (s compactingSite) feed(letters int64) {
	in := s.Start(s.fixed)
	redriven(s.Site, in, s.fixed, admin.Redrive{Letters: letters, Fed: letters, Done: true})
	drained(s.Site, in)
	in.Stop()
}

func (s compactingSite) orders() []*kgo.Record {
	return slices.DeleteFunc(kafkatest.ReadAll(s.T, s.Brokers, s.meta()), func(r *kgo.Record) bool {
		return !strings.HasPrefix(string(r.Key), meta.RedrivePrefix)
	})
}

// compact returns once the cleaner has been over all that is in the meta topic.
func (s compactingSite) compact() {
	witness := kafkatest.Record(s.meta(), "witness", "")
	kafkatest.Produce(s.T, s.Brokers, witness)
	kafkatest.Eventually(s.T, "compaction", func() bool {
		kafkatest.Produce(s.T, s.Brokers, kafkatest.Record(s.meta(), "witness", ""))
		s.clean()
		return !slices.ContainsFunc(kafkatest.ReadAll(s.T, s.Brokers, s.meta()), func(r *kgo.Record) bool {
			return r.Offset == witness.Offset
		})
	})
}

// stall plans a redrive, and gives up on it while its write is on the way. The write
// arrives when land is called.
func (s compactingSite) stall() (plan *admin.RedrivePlan, land func()) {
	tap := &kafkatest.Tap{}
	plan, err := admin.PlanRedrive(s.T.Context(), s.App(s.fixed, streams.ClientOptions(tap.Option())), admin.RedriveOptions{})
	apptest.Must(s.T, err)
	ctx, giveUp := context.WithCancel(s.T.Context())
	defer giveUp()
	tap.On(kafkatest.Delay, kmsg.Produce)
	applied := make(chan error, 1)
	go func() { applied <- plan.Apply(ctx) }()
	kafkatest.Eventually(s.T, "the write", func() bool { return tap.Count(kmsg.Produce, kafkatest.Delay) > 0 })
	giveUp()
	apptest.WantError(s.T, <-applied, "may or may not have begun")
	tap.Rule(nil)
	return plan, func() {
		before := s.Offsets(s.meta(), true)[0]
		tap.Release()
		kafkatest.Eventually(s.T, "the late write", func() bool { return s.Offsets(s.meta(), true)[0] > before })
	}
}

func TestOrderThatLandsTwiceAroundARivalStillCountsAfterCompaction(t *testing.T) {
	s := newCompactingSite(t)
	want := s.fail("first")
	first, landFirstAgain := s.stall()
	later := s.fail("later") // The rival has more letters, and so gives the same ones other positions.
	_, landRival := s.stall()
	apptest.Must(t, first.Apply(t.Context()))
	landRival()
	s.feed(10)
	landFirstAgain()
	s.compact()

	in := s.Start(s.fixed)
	in.Until("the redrive to end", func() bool { return status(s.Site, s.fixed).Redrive.Done })
	s.WantCounts(in, want)
	wantText(t, call(s.Site, s.fixed, "dlq", "redrive", "--yes"), "fed 10 of its 10")
	maps.Copy(want, later)
	s.WantCounts(in, want)
}

func TestOrderThatLandsAgainAfterTheNextHidesNothing(t *testing.T) {
	s := newCompactingSite(t)
	s.fail("first")
	first, landFirstAgain := s.stall()
	apptest.Must(t, first.Apply(t.Context()))
	s.feed(10)
	s.fail("second")
	apptest.Must(t, planRedrive(s.Site, s.fixed).Apply(t.Context()))
	s.feed(10)
	landFirstAgain()
	s.compact()
	apptest.Equal(t, planRedrive(s.Site, s.fixed).Letters, 0)
}

func TestInputThatHasHadALostOrderTakesNoOther(t *testing.T) {
	for name, lose := range map[string]func(order *kgo.Record) *kgo.Record{
		"copied behind its rival": func(r *kgo.Record) *kgo.Record { return &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value} },
		"deleted":                 func(r *kgo.Record) *kgo.Record { return &kgo.Record{Topic: r.Topic, Key: r.Key} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newCompactingSite(t)
			want := s.fail("first")
			first := planRedrive(s.Site, s.fixed)
			s.fail("later")
			_, landRival := s.stall()
			apptest.Must(t, first.Apply(t.Context()))
			landRival()
			s.feed(10)
			kafkatest.Produce(t, s.Brokers, lose(s.orders()[0]))
			s.compact()

			in := s.Start(s.fixed)
			in.Until("the refusal", func() bool { return in.Logged("could be fed twice") || status(s.Site, s.fixed).Redrive.Done })
			maps.Copy(want, sendKeys(s.Site, "new", 3))
			s.WantCounts(in, want)
			_, err := try(s.Site, s.fixed, "dlq", "redrive", "--yes")
			apptest.WantError(t, err, s.In, "could be fed twice", "savepoint")
			in.Stop()

			// The remedy.
			dir := t.TempDir() + "/saved"
			call(s.Site, s.fixed, "savepoint", "create", dir)
			call(s.Site, s.fixed, "savepoint", "restore", dir, "--yes")
			apptest.Equal(t, planRedrive(s.Site, s.fixed).Letters, 0)
		})
	}
}

func TestRedriveGoesOnAfterTheMetaTopicIsDeleted(t *testing.T) {
	s := newCompactingSite(t)
	want := s.fail("first")
	apptest.Must(t, planRedrive(s.Site, s.fixed).Apply(t.Context()))
	s.feed(10)
	s.Delete(s.meta())
	maps.Copy(want, s.fail("second"))
	apptest.Must(t, planRedrive(s.Site, s.fixed).Apply(t.Context()))
	s.feed(10)
	apptest.Equal(t, apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, s.Out)), want)
}
