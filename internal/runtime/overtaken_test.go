package runtime_test

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// startAndCutOff starts an instance that reads its task's offsets and is then cut off.
// Resume lets it go on, still unaware of any eviction, and waits for its task to start.
func startAndCutOff(s *apptest.Site) (resume func()) {
	var synced, fetched bool
	var cutOff, mended atomic.Bool
	tap := &kafkatest.Tap{}
	tap.Rule(func(key kmsg.Key) kafkatest.Fate {
		if fetched && (key == kmsg.Heartbeat || !mended.Load()) {
			cutOff.Store(true)
			return kafkatest.Cut
		}
		fetched = fetched || synced && key == kmsg.OffsetFetch
		synced = synced || key == kmsg.SyncGroup
		return kafkatest.Pass
	})
	old := s.Start(counting(s), streams.ClientOptions(tap.Option()), streams.SessionTimeout(kafkatest.ShortSession))
	old.Until("it to be cut off", cutOff.Load)
	return func() {
		mended.Store(true)
		old.Until("its task to start", func() bool { return len(old.Tasks(streams.Active)) == 1 })
		tap.Rule(nil)
	}
}

func TestInputThatASuccessorProcessedAndPurgedIsNotReportedLost(t *testing.T) {
	s, want := apptest.NewSite(t, 1), counts{}
	countAndStop(s, want, numbered(2))
	resume := startAndCutOff(s)
	tally(s, want, numbered(2)...)
	s.WantCounts(s.Start(counting(s)), want)
	var purge kadm.Offsets
	purge.AddOffset(s.In, 0, 4, -1)
	deleted, err := s.Admin.DeleteRecords(t.Context(), purge)
	apptest.Must(t, err, deleted.Error())
	resume()
}

func TestStateThatASuccessorWroteIsNotReportedAsWithoutOffsets(t *testing.T) {
	s, want := apptest.NewSite(t, 1), counts{}
	resume := startAndCutOff(s)
	tally(s, want, numbered(2)...)
	s.WantCounts(s.Start(counting(s)), want)
	resume()
}
