package fetch

import (
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

func TestIdleFetchesDoNotGrowWithThePartitions(t *testing.T) {
	t.Parallel()
	const partitions = 24
	s := newSite(t, kafkatest.Brokers(t), partitions)
	cursors := s.openAll()
	s.awaitFetches(0, 2)
	idleFrom := time.Now().UnixMilli()
	if bytes := s.awaitFetches(0, 3); bytes > 150 {
		t.Errorf("an idle fetch takes %d bytes", bytes)
	}
	if observed := cursors[3].Observed(); observed.At < idleFrom {
		t.Errorf("a partition that the answers leave out was last observed at %d, before %d", observed.At, idleFrom)
	}
	s.write(3, 5)
	s.readTo(cursors[3], 5)

	// The broker has nothing new to say to a cursor that takes another's place.
	s.awaitFetches(0, 2)
	twin := s.Open(s.topic, 3, 5, func() {})
	kafkatest.Eventually(t, "the second cursor's end", func() bool { return twin.Observed().End == 5 })
	twin.Close()

	// A partition that is forgotten no longer brings records.
	cursors[4].Close()
	s.awaitFetches(0, 2)
	s.write(4, 200)
	if bytes := s.awaitFetches(0, 2); bytes > 150 {
		t.Errorf("a fetch takes %d bytes after a write to a closed cursor's partition", bytes)
	}
	s.readTo(s.open(4), 200)

	full := siteOn(t, s.addrs, s.topic.Name, kgo.DisableFetchSessions())
	full.openAll()
	if bytes := full.awaitFetches(0, 3); bytes < 40*partitions {
		t.Errorf("with no session a fetch takes only %d bytes", bytes)
	}
}

func TestReadingOutlivesItsSession(t *testing.T) {
	t.Parallel()
	tap := &kafkatest.Tap{}
	s := newSite(t, kafkatest.Brokers(t), fewestInSession, tap.Option())
	b := &broker{fetcher: s.Fetcher, id: 0, readMillis: firstReadMillis}
	s.brokers[0] = b // The test takes the place of its goroutine.
	cursors := make([]*Cursor, fewestInSession)
	for i := range cursors {
		cursors[i] = s.open(int32(i))
	}
	step := func() error {
		var p plan
		kafkatest.Eventually(t, "the leader", func() bool {
			b.checkPositions()
			p = b.plan()
			return len(p.asks) == len(cursors)
		})
		return b.fetch(p)
	}
	must(t, step(), step())
	end := int64(0)
	for _, fault := range []struct {
		name  string
		cause func()
		want  error
	}{
		{"evicted", b.closeSession, kerr.FetchSessionIDNotFound},
		{"out of step", func() { b.session.epoch += 2 }, kerr.InvalidFetchSessionEpoch},
		{"reply lost", func() { tap.On(kafkatest.LoseReply, kmsg.Fetch) }, nil},
	} {
		if b.session.epoch < 2 {
			t.Fatalf("before %q the session is %d at epoch %d", fault.name, b.session.id, b.session.epoch)
		}
		fault.cause()
		s.write(1, 3)
		end += 3
		if err := step(); err == nil || fault.want != nil && !errors.Is(err, fault.want) {
			t.Fatalf("%s: the fetch gave %v", fault.name, err)
		}
		tap.Rule(nil)
		must(t, step(), step())
		s.readTo(cursors[1], end)
	}
}

func TestBrokerThatGrantsNoSessionIsAskedInFull(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t)
	imitate(fake).set(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
		if request.SessionID != 0 || request.SessionEpoch > 0 {
			t.Errorf("a request names session %d at epoch %d", request.SessionID, request.SessionEpoch)
		}
		request.SessionEpoch = noSession
		return nil
	})
	s := newSite(t, fake.ListenAddrs(), 8)
	for _, c := range s.openAll()[:3] {
		s.write(c.Partition, 2)
		s.readTo(c, 2)
	}
}

// An idle partition lets time pass, so a reader must not take a throttled answer for one.
func TestThrottledAnswerSaysNothingOfTheEnds(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t)
	broker, s := imitate(fake), newSite(t, fake.ListenAddrs(), 8)
	c := s.openAll()[0]
	s.awaitFetches(0, 2)
	var throttled atomic.Int64
	broker.set(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
		throttled.Add(1)
		return &kmsg.FetchResponse{Version: request.Version, SessionID: request.SessionID, ThrottleMillis: 20}
	})
	kafkatest.Eventually(t, "the throttle", func() bool { return throttled.Load() > 0 })
	before := c.Observed()
	s.awaitFetches(0, 4)
	if after := c.Observed(); after != before {
		t.Errorf("the observation went from %+v to %+v", before, after)
	}
	broker.set(nil)
	s.write(0, 2)
	s.readTo(c, 2)
}

func TestSessionEpochWrapsToOne(t *testing.T) {
	s := session{id: 7, epoch: math.MaxInt32}
	s.advance(7)
	if s.epoch != 1 {
		t.Errorf("the epoch is %d", s.epoch)
	}
}

// Metadata has topic ids from version 10, and a fetch has only those from version 13.
func TestTopicsWithNoIDsAreFetchedByName(t *testing.T) {
	t.Parallel()
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Metadata.Int16(), 9)
	s := newSite(t, kafkatest.Brokers(t), 8, kgo.MaxVersions(versions))
	if s.topic.ID != noID {
		t.Fatalf("the topic has id %s", s.topic.ID)
	}
	cursors := s.openAll()
	for end := range int64(2) {
		s.write(5, 1)
		s.readTo(cursors[5], end+1)
	}
}
