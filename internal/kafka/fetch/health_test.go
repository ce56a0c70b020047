package fetch

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

// Before Kafka 3.8 a read from tiered storage is given up at the request's MaxWait.
func TestSlowRemoteReadsMakeProgress(t *testing.T) {
	for _, takes := range []time.Duration{150 * time.Millisecond, 700 * time.Millisecond} {
		t.Run(takes.String(), func(t *testing.T) {
			t.Parallel()
			fake := kafkatest.Fake(t)
			s := newSite(t, fake.ListenAddrs(), 1)
			s.write(0, 10)
			imitate(fake).set(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
				allowed := time.Duration(request.MaxWaitMillis) * time.Millisecond
				fake.SleepControl(func() { <-time.After(min(allowed, takes)) })
				if allowed < takes {
					return withoutRecords(request, 10, nil)
				}
				return nil
			})
			s.readTo(s.open(0), 10)
		})
	}
}

func TestPartitionThatGivesNothingIsReported(t *testing.T) {
	const after = 300 * time.Millisecond
	empty := func(r *kmsg.FetchRequest) *kmsg.FetchResponse { return &kmsg.FetchResponse{Version: r.Version} }
	refuse := func(code *kerr.Error) func(*kmsg.FetchRequest) *kmsg.FetchResponse {
		return func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
			return withoutRecords(request, -1, func(a *answer) { a.ErrorCode = code.Code })
		}
	}
	for name, test := range map[string]struct {
		answer func(*kmsg.FetchRequest) *kmsg.FetchResponse
		want   error
	}{
		"no records":       {func(r *kmsg.FetchRequest) *kmsg.FetchResponse { return withoutRecords(r, 10, nil) }, errNoRecords},
		"left out":         {empty, errNoAnswer},
		"a failed disk":    {refuse(kerr.KafkaStorageError), kerr.KafkaStorageError},
		"an unknown id":    {refuse(kerr.UnknownTopicID), kerr.UnknownTopicID},
		"a failed read":    {refuse(kerr.UnknownServerError), kerr.UnknownServerError},
		"no answer at all": {nil, errSilent},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake, tap := kafkatest.Fake(t), &kafkatest.Tap{}
			broker, s := imitate(fake), newSite(t, fake.ListenAddrs(), 1, tap.Option())
			s.write(0, 10)
			broker.set(test.answer)
			if test.answer == nil {
				tap.On(kafkatest.Delay, kmsg.Fetch)
			}
			c := s.open(0)
			kafkatest.Eventually(t, "the report", func() bool { return errors.Is(s.Unreadable(after), test.want) })
			if text := s.Unreadable(after).Error(); !strings.Contains(text, c.String()+" at offset 0") {
				t.Errorf("the report does not give the place: %s", text)
			}
			broker.set(nil)
			tap.Rule(nil)
			tap.Release()
			s.readTo(c, 10)
			kafkatest.Eventually(t, "the report to end", func() bool { return s.Unreadable(after) == nil })
		})
	}
}

func TestIdleAndFullCursorsAreNotReported(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.Brokers(t), 2)
	full := s.openAll()[1]
	long := time.Now().Add(-time.Hour)
	s.mu.Lock()
	for c := range s.cursors {
		c.progressAt = long
	}
	full.held = largestFetch + 1
	s.mu.Unlock()
	s.awaitFetches(0, 3)
	s.mu.Lock()
	full.progressAt = long
	s.mu.Unlock()
	must(t, s.Unreadable(time.Minute))
}

func TestAPartitionThatKeepsFailingPausesAlone(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t)
	s := newSite(t, fake.ListenAddrs(), 2)
	var failed, healthy atomic.Int64
	imitate(fake).set(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
		return withoutRecords(request, 0, func(a *answer) {
			if a.Partition == 0 {
				healthy.Add(1)
				return
			}
			failed.Add(1)
			a.ErrorCode = kerr.KafkaStorageError.Code
		})
	})
	s.open(0)
	s.open(1)
	// The pauses have reached their longest by then.
	kafkatest.Eventually(t, "the failures", func() bool { return failed.Load() >= 9 })
	if fetches, failures := healthy.Load(), failed.Load(); fetches < 5*failures {
		t.Errorf("the healthy partition had %d fetches while the other failed %d", fetches, failures)
	}
}
