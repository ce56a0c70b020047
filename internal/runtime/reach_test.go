package runtime

import (
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestOnlyAnUnansweredQuestionIsAnOutage(t *testing.T) {
	var r reachability
	want := func(at, since time.Time) {
		t.Helper()
		if got := r.unreachableSince(at); !got.Equal(since) {
			t.Fatalf("Kafka is out of reach since %v; want %v", got, since)
		}
	}
	start := time.Now()
	r.expectAnswer(start)
	want(start.Add(unreachableAfter), start)

	r.OnBrokerRead(kgo.BrokerMetadata{}, 0, 0, 0, 0, nil)
	resumed := start.Add(time.Hour) // The process was suspended.
	want(resumed, time.Time{})
	r.expectAnswer(resumed)
	want(resumed.Add(unreachableAfter-1), time.Time{})
	r.expectAnswer(resumed.Add(time.Second))
	r.OnBrokerRead(kgo.BrokerMetadata{}, 0, 0, 0, 0, io.EOF)
	want(resumed.Add(unreachableAfter), r.heardAt)
}
