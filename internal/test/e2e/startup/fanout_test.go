package startup

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// pausingAtAnAnswer pauses an instance, once it is given one, as a foreign-key join encodes a right row for a partner.
type pausingAtAnAnswer struct {
	serde.Serde[string]
	instance *atomic.Pointer[apptest.Instance]
}

func (p pausingAtAnAnswer) Encode(c serde.Context, dst []byte, value string) ([]byte, error) {
	if strings.HasSuffix(c.Topic, "-response-topic") {
		if in := p.instance.Swap(nil); in != nil {
			in.Pause()
		}
	}
	return p.Serde.Encode(c, dst, value)
}

func TestASavepointInTheMiddleOfAFanOutKeepsItsPlace(t *testing.T) {
	const partners = 300
	s := newSite(t, 2)
	rights := s.Topic("rights", 1)
	var toPause atomic.Pointer[apptest.Instance]
	rows := streams.NewTopic[string, string](rights, serde.String(), pausingAtAnAnswer{serde.String(), &toPause})
	label := func(_, row string) string { return strings.TrimRight(row, ".") }
	topology := s.build(func(b *streams.Builder) {
		right := b.Table("right", rows, streams.EmitEveryUpdate())
		b.Table("left", text(s.In)).
			JoinForeign("joined", right, func(_, value string) (string, bool) { return value, true }, label, streams.EmitEveryUpdate()).
			ToStream().To(text(s.Out))
	})
	var lefts []*kgo.Record
	want := map[string]string{}
	for i := range partners {
		lefts = append(lefts, kafkatest.Record(s.In, fmt.Sprint(i), "hot"))
		want[fmt.Sprint(i)] = "ab"
	}
	kafkatest.Produce(t, s.Brokers, lefts...)
	requests, answers := s.ID+"-joined-subscription-registration-topic", s.ID+"-joined-subscription-response-topic"
	in := s.Start(topology, streams.Workers(1), streams.MaintenanceInterval(kafkatest.Timeout))
	s.Drained(in, s.In, requests, answers)
	toPause.Store(in)
	padding := strings.Repeat(".", 50_000)
	kafkatest.Produce(t, s.Brokers, kafkatest.Record(rights, "hot", "a"+padding), kafkatest.Record(rights, "hot", "b"))
	in.Until("the first answer", func() bool { return toPause.Load() == nil })
	in.Stop()
	// Each partner's subscription has had an answer too.
	if sent := len(s.values(answers)) - partners; sent <= 0 || sent >= partners {
		t.Fatalf("the fan-out has sent %d answers, so it is not under way", sent)
	}

	dir := filepath.Join(t.TempDir(), "saved")
	_, err := admin.CreateSavepoint(t.Context(), s.app(topology), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	plan, err := admin.PlanRestore(t.Context(), s.app(topology), dir, admin.RestoreOptions{})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))
	in = s.Start(topology)
	in.Until("both changes' results", func() bool { return len(s.values(s.Out)) >= 2*partners })
	in.Stop()
	got := map[string]string{}
	for _, r := range kafkatest.ReadAll(t, s.Brokers, s.Out) {
		got[string(r.Key)] += string(r.Value)
	}
	apptest.Equal(t, got, want)
}
