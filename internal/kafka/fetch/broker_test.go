package fetch

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// An error from deliver makes all of a broker's cursors wait.
func TestDeniedTopicDoesNotSlowTheOthers(t *testing.T) {
	for code, waits := range map[*kerr.Error]bool{kerr.TopicAuthorizationFailed: false, kerr.NotLeaderForPartition: true} {
		f := &Fetcher{lost: wake.New(), cursors: map[*Cursor]struct{}{}}
		b := &broker{fetcher: f}
		c := f.Open(cluster.Topic{Name: "dead"}, 0, 0, func() {})
		c.route = &route{leader: b, replica: b}
		err := b.deliver([]ask{{cursor: c, route: c.route}}, []*answer{{ErrorCode: code.Code}}, time.Now())
		if errors.Is(err, code) != waits || errors.Is(c.err, code) == waits {
			t.Errorf("%s gave the broker's loop %v, and the cursor %v", code.Message, err, c.err)
		}
	}
}
