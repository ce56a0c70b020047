package nexmark

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

// values is a verifier that keeps what it is given.
type values []string

func (v *values) Add(_, value []byte) { *v = append(*v, string(value)) }
func (v *values) Err() error          { return nil }

func TestARunEndsOnlyWhenEverythingIsCommitted(t *testing.T) {
	ctx, brokers := t.Context(), kafkatest.Fake(t).ListenAddrs()
	b, err := connect(brokers[0], 0)
	must(t, err)
	defer b.client.Close()
	job := Job{ID: "app", Events: "events", Results: "app.results"}
	for _, topic := range []string{job.Events, job.Results, "app-x-repartition", "app-x-changelog", "app-meta"} {
		kafkatest.CreateTopic(t, brokers, topic, 1)
		kafkatest.Produce(t, brokers, kafkatest.Record(topic, "", "first"))
	}
	wantDrained := func(want bool, when string) kadm.ListedOffsets {
		t.Helper()
		ends, drained, err := b.drained(ctx, job)
		if err != nil || drained != want {
			t.Fatalf("%s: drained is %t, with the error %v", when, drained, err)
		}
		return ends
	}
	commit := func(topic string) {
		var offsets kadm.Offsets
		offsets.AddOffset(topic, 0, 1, -1)
		must(t, b.admin.CommitAllOffsets(ctx, job.ID, offsets))
	}
	wantDrained(false, "with no offsets")
	commit(job.Events)
	wantDrained(false, "with an unread repartition topic")
	commit("app-x-repartition")
	earlier := wantDrained(true, "with all offsets")

	producer := kafkatest.Client(t, brokers, kgo.TransactionalID("sink"))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(ctx, kafkatest.Record(job.Results, "", "second")).FirstErr())
	wantDrained(false, "with an open transaction")
	must(t, producer.EndTransaction(ctx, kgo.TryCommit))
	later := wantDrained(true, "after the transaction")

	var got values
	out := &output{broker: b, topic: job.Results, verifier: &got, positions: map[int32]int64{}}
	for i, step := range []struct {
		ends  kadm.ListedOffsets
		moved bool
		want  values
	}{{earlier, true, values{"first"}}, {later, true, values{"first", "second"}}, {later, false, values{"first", "second"}}} {
		if moved, err := out.readTo(ctx, step.ends); err != nil || moved != step.moved || !slices.Equal(got, step.want) {
			t.Errorf("read %d gave %q, moved %t, and the error %v", i, got, moved, err)
		}
	}
}
