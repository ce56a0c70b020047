package fetch

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

func TestOnlyAPermanentErrorEndsACursor(t *testing.T) {
	for code, retried := range map[*kerr.Error]bool{kerr.TopicAuthorizationFailed: false, kerr.NotLeaderForPartition: true} {
		f := &Fetcher{lost: wake.New(), cursors: map[*Cursor]struct{}{}}
		b := &broker{fetcher: f}
		c := f.Open(cluster.Topic{Name: "dead"}, 0, 0, func() {})
		c.route = &route{leader: b, replica: b}
		b.deliver([]ask{{cursor: c, route: c.route}}, []*answer{{ErrorCode: code.Code}}, time.Now())
		if !errors.Is(c.obstacle, code) || errors.Is(c.err, code) == retried {
			t.Errorf("%s gave the cursor the obstacle %v and the error %v", code.Message, c.obstacle, c.err)
		}
	}
}
