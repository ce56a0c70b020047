package produce

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// incompressible returns a record whose value has about so many bytes.
func incompressible(topic, key string, bytes int) *kgo.Record {
	value := make([]byte, bytes)
	_, _ = rand.Read(value)
	return kafkatest.Record(topic, key, fmt.Sprintf("%x", value[:bytes/2]))
}

// lowerLimit lowers the output's max.message.bytes, and waits until the broker applies it.
func lowerLimit(s *apptest.Site, bytes int) {
	limit := fmt.Sprint(bytes)
	_, err := s.Admin.AlterTopicConfigs(s.T.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &limit}}, s.Out)
	apptest.Must(s.T, err)
	kafkatest.Eventually(s.T, "the new limit", func() bool {
		described, err := s.Admin.DescribeTopicConfigs(s.T.Context(), s.Out)
		return err == nil && slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool {
			return c.Key == "max.message.bytes" && c.MaybeValue() == limit
		})
	})
}

// sendBacklog sends records while the instance is paused, so that they meet in one commit.
func sendBacklog(s *apptest.Site, in *apptest.Instance, records []*kgo.Record) {
	in.Pause()
	kafkatest.Produce(s.T, s.Brokers, records...)
	in.Resume()
	s.Drained(in, s.In)
}

func smallRecords(s *apptest.Site, count int) (records []*kgo.Record) {
	for i := range count {
		records = append(records, incompressible(s.In, fmt.Sprint("k", i), 100))
	}
	return records
}

func TestBatchesAreSplitWhenAnOutputsLimitIsLowered(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in := s.StartTapped(copying(s), streams.CommitInterval(kafkatest.ShortSession/10))
	in.Runs(1)
	lowerLimit(s, 10_000)
	records := smallRecords(s, 3000)
	sendBacklog(s, in, records)

	apptest.Equal(t, outputKeys(s), keys(records))
	apptest.Equal(t, in.Logged("check its max.message.bytes"), true)
	apptest.Equal(t, in.Logged("a commit failed"), false)
	if requests := in.Tap.Count(kmsg.Produce, kafkatest.Pass); requests > len(records)/10 {
		t.Errorf("%d records took %d requests", len(records), requests)
	}
}

func TestOnlyTheRecordThatPassesALoweredLimitIsSkipped(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in := s.Start(copying(s, streams.OnProduceError(streams.Skip())))
	in.Runs(1)
	lowerLimit(s, 10_000)
	small := smallRecords(s, 20)
	// This one is under the limit once it is compressed.
	repetitive := kafkatest.Record(s.In, "repetitive", strings.Repeat("x", 50_000))
	sendBacklog(s, in, slices.Concat(small[:10], []*kgo.Record{incompressible(s.In, "large", 50_000), repetitive}, small[10:]))

	apptest.Equal(t, outputKeys(s), slices.Concat(keys(small[:10]), []string{"repetitive"}, keys(small[10:])))
}

func TestEachApplicationHasAClientIDOfItsOwn(t *testing.T) {
	s := apptest.NewSite(t, 1)
	s.Start(copying(s)).Runs(1)
	groups, err := s.Admin.DescribeGroups(t.Context(), s.ID)
	apptest.Must(t, err)
	apptest.Equal(t, groups[s.ID].Members[0].ClientID, "millrace-"+s.ID)
}
