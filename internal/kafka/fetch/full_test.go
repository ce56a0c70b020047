package fetch

import (
	"crypto/rand"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

func TestAFullCursorLearnsItsEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.Brokers(t), 1)
	const large = 12
	for range large {
		value := make([]byte, 500<<10)
		_, _ = rand.Read(value)
		kafkatest.Produce(t, s.addrs, &kgo.Record{Topic: s.topic.Name, Value: value})
	}
	c := s.open(0)
	kafkatest.Eventually(t, "the buffer to fill", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return !s.hasRoom(c)
	})
	s.write(0, 3)
	kafkatest.Eventually(t, "the new end", func() bool { return c.Observed().Listed == large+3 })
	if end := c.Observed().End; end != large {
		t.Errorf("the end that tasks merge by is %d; want that of the last fetch, %d", end, large)
	}
	s.readTo(c, large+3)
}
