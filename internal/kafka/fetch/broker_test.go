package fetch

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// An error from deliver makes all of a broker's cursors wait.
func TestDeniedTopicDoesNotSlowTheOthers(t *testing.T) {
	for code, waits := range map[*kerr.Error]bool{kerr.TopicAuthorizationFailed: false, kerr.NotLeaderForPartition: true} {
		f := &Fetcher{lost: wake.New(), cursors: map[*Cursor]struct{}{}}
		c := f.Open(cluster.Topic{Name: "dead"}, 0, 0, func() {})
		response := &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{
			Topic: "dead", Partitions: []kmsg.FetchResponseTopicPartition{{ErrorCode: code.Code}},
		}}}
		if err := f.deliver([]*Cursor{c}, response, nil, 0); errors.Is(err, code) != waits || errors.Is(c.err, code) == waits {
			t.Errorf("%s gave the broker's loop %v, and the cursor %v", code.Message, err, c.err)
		}
	}
}
