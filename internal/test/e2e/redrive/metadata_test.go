package redrive_test

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/engine/driver"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
)

// largestMetadata returns what a task with no clocks commits after a takeover and a redrive,
// and how many changelogs' ends that lacks.
func largestMetadata(changelogs int) (size, lacking int) {
	ends := map[string]int64{}
	for i := range changelogs {
		ends[offsetmeta.ChangelogEntry("", "", cluster.TopicID{1, byte(i), byte(i >> 8)})] = int64(i) * 0x2545f4914f6cdd1d >> 17
	}
	redriven := redrive.Position{Request: 1, At: 1, Fed: 1}.AddTo(offsetmeta.Encode(0, ends))
	text := provision.Stamp(cluster.Committed{Metadata: redriven}).Metadata
	_, numbers := offsetmeta.Decode(text)
	for name := range ends {
		if _, found := numbers.Get(name); !found {
			lacking++
		}
	}
	return len(text), lacking
}

func TestTaskStartsOnlyIfItsOffsetMetadataWillAlwaysFit(t *testing.T) {
	const brokersLimit, most = 4096, 296
	size, lacking := largestMetadata(most)
	_, lackingWithOneMore := largestMetadata(most + 1)
	apptest.Equal(t, []bool{size <= brokersLimit, lacking == 0, lackingWithOneMore == 0}, []bool{true, true, false})
	start := func(changelogs int) error {
		b := streams.NewBuilder()
		byKey := b.Stream(text("in")).GroupByKey()
		byKey.Count("unlogged", streams.NoChangelog(), streams.InMemory())
		for i := range changelogs {
			byKey.Count(fmt.Sprint("counts", i), streams.InMemory())
		}
		built, err := b.Build()
		if err != nil {
			return err
		}
		plan := (*topology.Handle)(built).Plan()
		d, err := driver.New(plan, driver.Config{App: "billing", Partitions: 1, CommitEvery: 1, CacheBytes: 1 << 20})
		if err != nil {
			return err
		}
		return d.Close()
	}
	apptest.Must(t, start(most))
	apptest.WantError(t, start(most+1), "4100 bytes of offset metadata", "Repartition")
}
