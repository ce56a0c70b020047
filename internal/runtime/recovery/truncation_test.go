package recovery_test

import (
	"encoding/json/v2"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
)

func (s *site) changelogEnd(end int64) string {
	return offsetmeta.Add("", map[string]int64{s.NewBatch(nil, []task.Offset{{}}).Changelogs[0].Entry: end})
}

func TestInputThatWasTruncatedAndHasGrownAgainIsRefused(t *testing.T) {
	s := newSite(t, 8)
	s.coordinator.committed.LeaderEpoch = record.LeaderEpochOf(0)
	s.logs.Truncate(input, 8)
	s.wantRecovered(8, "")
	s.logs.Truncate(input, 5)
	s.logs.Append(input, strings.Split("vwxyz", "")...)
	_, err := s.recover()
	apptest.WantError(t, err, "offsets 5-7 of", "SkipLostInput")

	s.coordinator.committed.LeaderEpoch = record.LeaderEpoch{} // As the first release commits.
	s.wantRecovered(8, "")
}

func TestStateOfATruncatedChangelogIsNotReadOn(t *testing.T) {
	for name, committed := range map[string]int64{"uncommitted records were lost": 1, "committed ones were": 2} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			s.logs.Append(changelog, "a", "b", "c")
			s.wantRecovered(2, "abc")
			s.coordinator.committed.Metadata = s.changelogEnd(committed)
			s.Close()
			s.logs.Truncate(changelog, 1)
			s.logs.Append(changelog, "x", "y", "z")
			if committed == 1 {
				s.wantRecovered(2, "axyz")
				return
			}
			_, err := s.recover()
			apptest.WantError(t, err, changelog, "has been truncated")
		})
	}
}

func TestChangelogFoundTruncatedByAFailedCommitIsRefused(t *testing.T) {
	s := newSite(t, 2)
	s.wantRecovered(2, "")
	s.NoteSent(s.NewBatch(nil, []task.Offset{{At: 3, Metadata: s.changelogEnd(offsetmeta.LostEnd)}}).Offsets)
	_, err := s.recover()
	apptest.WantError(t, err, changelog, "has been truncated")
}

func TestStoredFormOfAPositionsLeaderEpoch(t *testing.T) {
	for stored, position := range map[string]bytestore.Position{
		`{"topicId":"t","offset":7,"caughtUp":9}`: {TopicID: "t", Offset: 7, CaughtUp: 9},
		`{"topicId":"t","offset":7,"leaderEpoch":{"number":0,"known":true},"caughtUp":9}`: {
			TopicID: "t", Offset: 7, LeaderEpoch: record.LeaderEpochOf(0), CaughtUp: 9,
		},
	} {
		var read bytestore.Position
		written, err := json.Marshal(position)
		apptest.Must(t, err, json.Unmarshal([]byte(stored), &read))
		apptest.Equal(t, read, position)
		apptest.Equal(t, string(written), stored)
	}
}
