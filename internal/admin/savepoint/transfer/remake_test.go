package transfer_test

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// A restore makes the internal topics again. These tests cover what that could lose.

func TestRowsOfARestoreThatIsGivenUpAreDeletedByTheNextReset(t *testing.T) {
	s, dir := counted(t)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	plan, err := admin.PlanRestore(ctx, s.app(s.counting("counts")), dir, admin.RestoreOptions{Progress: func(p admin.SavepointProgress) {
		if p.Stage == "restore" && p.Done == p.Total {
			giveUp()
		}
	}})
	apptest.Must(t, err)
	apptest.WantError(t, plan.Apply(ctx), "unfinished")
	changelog := s.ID + "-counts-changelog"
	apptest.Equal(t, len(kafkatest.ReadAll(t, s.Brokers, changelog)), 2)

	// This topology does not name the topic, so only the record can.
	reset, err := admin.PlanReset(t.Context(), s.app(s.counting("totals")), admin.ResetOptions{To: admin.Start()})
	apptest.Must(t, err)
	apptest.Must(t, reset.Apply(t.Context()))
	apptest.Equal(t, s.Topics().Has(changelog), false)
}

func TestALimitThatWasRaisedByHandDoesNotCountForARestore(t *testing.T) {
	s := newSite(t, 1)
	const roomy, size = "max.message.bytes=3000000", 1_500_000
	s.In = s.Topic("large", 1, roomy)
	kafkatest.CreateTopic(t, s.Brokers, s.ID+"-latest-changelog", 1, "cleanup.policy=compact", roomy)
	topology := s.build(func(_ *streams.Builder, in stream) { in.GroupByKey().Reduce("latest", byValue) })
	producer := kafkatest.Client(t, s.Brokers, kgo.ProducerBatchMaxBytes(2*size))
	apptest.Must(t, producer.ProduceSync(t.Context(), kafkatest.Record(s.In, "a", strings.Repeat("x", size))).FirstErr())
	s.run(topology)
	dir := s.save()
	apptest.WantError(t, s.refusal(topology, dir), "-latest-changelog", "exceeds", "InternalTopicConfig")
	fresh := site{apptest.SiteOn(t, s.Brokers, 1)} // It has no topic that could tell of the brokers' limit.
	apptest.WantError(t, fresh.refusal(topology, dir), fresh.ID+"-latest-changelog", "exceeds")
	s.restore(topology, dir, admin.RestoreOptions{}, streams.InternalTopicConfig("max.message.bytes", "3000000"))
	apptest.Equal(t, len(s.rows(topology, "latest")), 1)
}
