package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

var recordAs = flag.String("record", "", "make a new recording in this directory of testdata")

func TestRecord(t *testing.T) {
	if *recordAs == "" {
		t.Skip("only with -record")
	}
	r := recordingNamed(*recordAs)
	if _, err := os.Stat(r.dir); err == nil {
		t.Fatalf("%s exists, and a recording is never overwritten: choose a new name", r.dir)
	}

	whole := r.emptySite(t)
	send(t, whole.Brokers, whole.ID, slices.Concat(r.processed, r.underWay, r.rest))
	want := strings.Join(r.finish(whole, r.start(whole, stall{})), "\n") + "\n"

	s, draft, began := r.emptySite(t), t.TempDir(), time.Now()
	state := streams.StateDir(filepath.Join(draft, stateFolder))
	send(t, s.Brokers, s.ID, r.processed)
	in := r.start(s, stall{calls: true, firstDeploy: true}, state)
	r.drain(s, in)
	in.Stop()
	send(t, s.Brokers, s.ID, r.underWay)
	in = r.start(s, stall{calls: true, internalTopics: true}, state, streams.AcceptChanges("removed:"+retiredStore))
	for _, name := range r.inputs {
		s.Drained(in, s.ID+name)
	}
	in.Stop()

	if r.saved {
		clock := fmt.Sprintf("%d\n%d\n", began.UnixMilli(), time.Now().UnixMilli())
		_, err := admin.CreateSavepoint(t.Context(), r.stopped(s), filepath.Join(draft, savepointFolder),
			admin.SavepointOptions{Wait: kafkatest.Timeout})
		apptest.Must(t, err, os.WriteFile(filepath.Join(draft, clockFile), []byte(clock), 0o600))
	}
	apptest.Must(t,
		os.WriteFile(filepath.Join(draft, topicsFile), []byte(r.dump(s)), 0o600),
		os.WriteFile(filepath.Join(draft, resultsFile), []byte(want), 0o600),
		os.CopyFS(r.dir, os.DirFS(draft)))
}

func (a *application) emptySite(t *testing.T) *apptest.Site {
	s := recordedSite(t)
	for name, partitions := range a.sizes {
		kafkatest.CreateTopic(t, s.Brokers, s.ID+name, partitions, "retention.ms=-1")
	}
	if a == wide {
		// A reset gives it an epoch, and the mark stands for a redrive that has ended.
		plan, err := admin.PlanReset(t.Context(), a.stopped(s), admin.ResetOptions{To: admin.Start()})
		apptest.Must(t, err)
		apptest.Must(t, plan.Apply(t.Context()))
		var marked kadm.Offsets
		marked.Add(kadm.Offset{Topic: s.ID + events, LeaderEpoch: -1, Metadata: redrive.Position{At: 9, Fed: 3}.AddTo("")})
		apptest.Must(t, s.Admin.CommitAllOffsets(t.Context(), s.ID, marked))
	}
	return s
}

// dump fails if any topic would put its format to no test.
func (a *application) dump(s *apptest.Site) string {
	offsets, err := s.Admin.FetchOffsets(s.T.Context(), s.ID)
	apptest.Must(s.T, err)
	var text strings.Builder
	read := a.sources(s)
	for _, detail := range s.Topics().Sorted() {
		name, unread := detail.Topic, false
		ends, records := s.Offsets(name, true), kafkatest.ReadAll(s.T, s.Brokers, name)
		for partition := range int32(len(ends)) {
			d := &log{TopicPartition: record.TopicPartition{Topic: name, Partition: partition}, id: cluster.TopicID(detail.ID).
				String(), end: ends[partition], committed: -1}
			d.records = slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return r.Partition != partition })
			if offset, ok := offsets.Lookup(name, partition); ok {
				d.committed = offset.At
				d.metadata = offset.Metadata
			}
			unread = unread || d.below(d.committed) < int64(len(d.records))
			text.WriteString(d.String())
		}
		if len(records) == 0 || strings.HasPrefix(name, s.ID+"-") && slices.Contains(read, name) && !unread {
			s.T.Fatalf("%s has nothing left to read", name)
		}
	}
	return text.String()
}
