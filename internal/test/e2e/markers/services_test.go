package markers_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// A service that keeps offsets elsewhere may list their topic, and yet have nothing to say of its producers.
func TestAnOffsetsTopicThatIsListedButNotDescribedIsSkipped(t *testing.T) {
	t.Parallel()
	const offsets = "__consumer_offsets"
	for name, answers := range map[string][]answer{
		"unknown":  {{ErrorCode: kerr.UnknownTopicOrPartition.Code}},
		"left out": nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := kafkatest.Fake(t, kfake.SeedTopics(1, offsets))
			fake.ControlKey(int16(kmsg.DescribeProducers), func(request kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				response := request.ResponseKind().(*kmsg.DescribeProducersResponse)
				for _, topic := range request.(*kmsg.DescribeProducersRequest).Topics {
					described := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic, Partitions: []answer{{}}}
					if topic.Topic == offsets {
						described.Partitions = answers
					}
					response.Topics = append(response.Topics, described)
				}
				return response, nil, true
			})
			s := apptest.SiteOn(t, fake.ListenAddrs(), 1)
			in := s.Start(copying(s))
			s.Send("a")
			wantOutput(s, in, "a")
			apptest.Equal(t, in.Logged(unchecked), true)
		})
	}
}

func TestAnErrorDoesNotExcuseAPartitionThatIsKnownToHang(t *testing.T) {
	s, l := fakeSite(t, 1)
	options := []streams.Option{streams.StateDir(t.TempDir()), streams.Workers(1)}
	in := s.Start(copying(s), options...)
	s.Send("a")
	wantOutput(s, in, "a")
	in.Stop()

	_, producer := onlyProducer(s)
	l.first.Store(openAtFirstEpoch(producer))
	end, asked := s.Offsets(s.Out, true), l.asked.Load()
	s.Send("b")
	in = s.Start(copying(s), options...)
	in.Until("the open transaction to be seen", func() bool { return l.asked.Load() >= asked+2 })
	for _, refusal := range []*kerr.Error{kerr.RequestTimedOut, kerr.UnknownServerError} {
		l.first.Store(&answer{ErrorCode: refusal.Code})
		asked = l.asked.Load()
		in.Until("the leader to be asked again", func() bool { return l.asked.Load() >= asked+2 || in.Logged(unchecked) })
	}
	apptest.Equal(t, in.Logged(unchecked), false)
	apptest.Equal(t, s.Offsets(s.Out, true), end)

	l.first.Store(nil)
	wantOutput(s, in, "a", "b")
}
