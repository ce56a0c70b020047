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

// largestMetadata is the size of what a task with no clocks commits after a takeover and a redrive.
func largestMetadata(changelogs int) int {
	ends := map[string]int64{}
	for i := range changelogs {
		ends[offsetmeta.ChangelogEntry("", "", cluster.TopicID{byte(i)})] = 1
	}
	redriven := redrive.Position{Request: 1, At: 1, Fed: 1}.AddTo(offsetmeta.Encode(0, ends))
	return len(provision.Stamp(cluster.Committed{Metadata: redriven}).Metadata)
}

func TestTaskStartsOnlyIfItsOffsetMetadataWillAlwaysFit(t *testing.T) {
	const brokersLimit, most = 4096, 85
	apptest.Equal(t, []bool{largestMetadata(most) <= brokersLimit, largestMetadata(most+1) <= brokersLimit}, []bool{true, false})
	start := func(changelogs int) error {
		b := streams.NewBuilder()
		byKey := b.Stream(text("in")).GroupByKey()
		byKey.Count("unlogged", streams.NoChangelog(), streams.InMemory())
		for i := range changelogs {
			byKey.Count(fmt.Sprint("counts", i), streams.InMemory())
		}
		d, err := driver.New((*topology.Handle)(build(b)).
			Plan(), driver.Config{App: "billing", Partitions: 1, CommitEvery: 1, CacheBytes: 1 << 20})
		if err != nil {
			return err
		}
		return d.Close()
	}
	apptest.Must(t, start(most))
	apptest.WantError(t, start(most+1), fmt.Sprint(largestMetadata(most+1), " bytes of offset metadata"), "Repartition")
}
