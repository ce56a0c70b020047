package transfer_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// overstateChangelogs makes the last commit reach past each changelog's end, as
// it does once a broker has lost records.
func (s site) overstateChangelogs() {
	s.T.Helper()
	committed, err := s.Admin.FetchOffsets(s.T.Context(), s.ID)
	apptest.Must(s.T, err, committed.Error())
	var changed kadm.Offsets
	committed.Each(func(o kadm.OffsetResponse) {
		partitionTime, numbers := offsetmeta.Decode(o.Metadata)
		entries := numbers.Entries()
		for name := range entries {
			if strings.Contains(name, "@") {
				entries[name] += 100
			}
		}
		o.Metadata = offsetmeta.Encode(partitionTime, entries)
		changed.Add(o.Offset)
	})
	apptest.Must(s.T, s.Admin.CommitAllOffsets(s.T.Context(), s.ID, changed))
}

func TestAChangelogThatEndsBeforeTheLastCommitIsNotSaved(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"with topic ids": kversion.Stable(), "without topic ids": kversion.V2_7_0()} {
		t.Run(name, func(t *testing.T) {
			s, client := newSite(t, 1), streams.ClientOptions(kgo.MaxVersions(versions))
			topology := s.counting("counts")
			s.Send("a", "a", "b")
			s.run(topology, client)
			whole := s.newDir()
			apptest.Must(t, s.trySave(topology, whole, client))
			s.overstateChangelogs()
			apptest.WantError(t, s.trySave(topology, s.newDir(), client), "-counts-changelog", "the group's last commit reached")

			// A restore commits the ends as a run does.
			s.restore(topology, whole, admin.RestoreOptions{}, client)
			apptest.Must(t, s.trySave(topology, s.newDir(), client))
			s.Send("a")
			apptest.Equal(t, s.run(topology, client), counts{"a": 3, "b": 1})
			s.restore(topology, whole, admin.RestoreOptions{}, client)
			s.overstateChangelogs()
			apptest.WantError(t, s.trySave(topology, s.newDir(), client), "-counts-changelog", "the group's last commit reached")
		})
	}
}
