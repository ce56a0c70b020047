package compat

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func TestRecordedTopicsAndOffsetsResume(t *testing.T) {
	eachRecording(t, "*", func(t *testing.T, r recording) {
		app := recordedApp
		if kafkatest.Real() {
			app = kafkatest.Name(app)
		}
		s := site(t, kafkatest.Brokers(t), app)
		load(s, readLogs(t, r.dir))
		deployed, scheduled := deployment(s), punctuations(s)

		send(t, s.Brokers, app, r.rest)
		apptest.Equal(t, logged(r.finish(s, r.start(s, stall{}))), logged(r.results(t)))

		// A schedule with a start would be worked out afresh under another name, to the same results.
		apptest.Equal(t, punctuations(s), scheduled)

		// Unknown keys of the meta topic are skipped, so a renamed one shows only by being
		// written anew. Fingerprints hold only under the recorded id.
		if app == recordedApp {
			now := deployment(s)
			if deployed["tracked"] == "" { // The recording is from before the record of started partitions, which the start adds.
				maps.DeleteFunc(now, func(key, _ string) bool { return key == "tracked" || strings.HasPrefix(key, "started/") })
			}
			apptest.Equal(t, now, deployed)
		}
	})
}

var punctuationName = regexp.MustCompile(`:\d+:\d+:\d+(\+\d+)?$`)

// punctuations lists the schedules in the group's offset metadata.
func punctuations(s *apptest.Site) (names []string) {
	offsets, err := s.Admin.FetchOffsets(s.T.Context(), s.ID)
	apptest.Must(s.T, err, offsets.Error())
	offsets.Each(func(offset kadm.OffsetResponse) {
		_, entries := offsetmeta.Decode(offset.Metadata)
		for name := range entries.Entries() {
			if punctuationName.MatchString(name) {
				names = append(names, name)
			}
		}
	})
	slices.Sort(names)
	return names
}

// logged leaves out the results that only the state directory can give.
func logged(lines []string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, unloggedKey) })
}

func TestRecordedDirectoryResumesWithNoRestore(t *testing.T) {
	eachRecording(t, "*", func(t *testing.T, r recording) {
		s, all, state := recordedSite(t), readLogs(t, r.dir), openCopy(t, r)
		// On the same cluster, the copy's topics would pass for ones that were deleted and made again.
		meta := all.meta()
		meta.records = slices.DeleteFunc(meta.records, func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Key), "topic/") })
		load(s, all)
		var readByGlobals kadm.Offsets
		onDisk := map[streams.TaskID]bool{}
		for _, spec := range tasks(r.layout(t, all)) {
			if recorded := state.open(spec); recorded != nil {
				onDisk[spec.ID] = true
				checkProof(t, recorded.Checkpoint, spec, all)
				followCopy(s, recorded, spec, all)
			}
			for _, input := range spec.Inputs {
				if spec.Subtopology.Global {
					readByGlobals.AddOffset(input.Topic, input.Partition, all[input.TopicPartition].end, -1)
				}
			}
		}
		state.close()
		// Now only the directory has a global table's rows.
		deleted, err := s.Admin.DeleteRecords(t.Context(), readByGlobals)
		apptest.Must(t, err, deleted.Error())

		send(t, s.Brokers, s.ID, r.rest)
		var restored atomic.Int64
		in := r.start(s, stall{}, streams.StateDir(state.root), streams.OnRestore(func(p streams.StoreProgress) {
			if onDisk[p.Task] {
				restored.Add(p.Records)
			}
		}))
		apptest.Equal(t, r.finish(s, in), r.results(t))
		apptest.Equal(t, restored.Load(), 0)
	})
}

// followCopy gives a directory the topic ids and offsets of the copy that load made,
// as no broker lets them be chosen. Its rows, cluster and epoch stay as recorded.
func followCopy(s *apptest.Site, state *bytestore.State, spec topology.Task, all logs) {
	topics := s.Topics()
	follow := func(p bytestore.Position, tp record.TopicPartition) bytestore.Position {
		p.TopicID, p.Offset = cluster.TopicID(topics[tp.Topic].ID).String(), all[tp].below(p.Offset)
		if p.CaughtUp != 0 { // Or it would in time be older than the topic's tombstones.
			p.CaughtUp = time.Now().UnixMilli()
		}
		return p
	}
	for _, input := range spec.Inputs {
		key := proofKey(input.TopicPartition)
		state.Checkpoint.Inputs[key] = follow(state.Checkpoint.Inputs[key], input.TopicPartition)
	}
	for _, store := range state.Stores() {
		if store.Changelog != "" {
			store.Position = follow(store.Position, record.TopicPartition{Topic: store.Changelog, Partition: spec.ID.Partition})
		}
	}
	apptest.Must(s.T, state.Commit())
}

func TestRecordedSavepointResumes(t *testing.T) {
	eachRecording(t, "*-*", func(t *testing.T, r recording) {
		s, own := recordedSite(t), readLogs(t, r.dir)
		maps.DeleteFunc(own, func(tp record.TopicPartition, _ *log) bool { return strings.HasPrefix(tp.Topic, recordedApp+"-") })
		var options admin.RestoreOptions
		for _, d := range own {
			if d.committed >= 0 { // The copy of the input has another id, so a restore asks for its offsets.
				options.Offsets = append(options.Offsets, admin.Offset{Topic: d.Topic, Partition: d.Partition, Offset: d.committed})
			}
			d.committed = -1
		}
		load(s, own)
		plan, err := admin.PlanRestore(t.Context(), r.stopped(s), filepath.Join(r.dir, savepointFolder), options)
		apptest.Must(t, err)
		apptest.Must(t, plan.Apply(t.Context()))

		send(t, s.Brokers, s.ID, r.rest)
		apptest.Equal(t, logged(r.finish(s, r.start(s, stall{}))), logged(r.results(t)))
	})
}

func TestRecordedResetThatHasNotEndedStopsAStart(t *testing.T) {
	eachRecording(t, "*-wide", func(t *testing.T, r recording) {
		s, all := recordedSite(t), readLogs(t, r.dir)
		meta := all.meta()
		end := slices.IndexFunc(meta.records, func(r *kgo.Record) bool { return string(r.Key) == "operation" && r.Value == nil })
		meta.records = meta.records[:end]
		load(s, all)
		apptest.WantError(t, r.start(s, stall{}).Failure(), "a reset of", "has begun and not ended")
	})
}
