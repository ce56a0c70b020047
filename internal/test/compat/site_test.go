package compat

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/topology"
)

func site(t *testing.T, brokers []string, app string) *apptest.Site {
	return &apptest.Site{T: t, Brokers: brokers, ID: app, Admin: kadm.NewClient(kafkatest.Client(t, brokers))}
}

// recordedSite has the ids of a recording, which a shared broker could not give it.
func recordedSite(t *testing.T) *apptest.Site {
	return site(t, kafkatest.Fake(t, kfake.ClusterID(recordedCluster)).ListenAddrs(), recordedApp)
}

// load copies a recording as a mirror would: topics get new ids, and offsets close up.
func load(s *apptest.Site, all logs) {
	renamed := func(topic string) string { return s.ID + strings.TrimPrefix(topic, recordedApp) }
	for topic, partitions := range all.sizes() {
		policy := "delete"
		if topic == topology.MetaTopic(recordedApp) || strings.HasSuffix(topic, "-changelog") {
			policy = "compact"
		}
		kafkatest.CreateTopic(s.T, s.Brokers, renamed(topic), partitions, "retention.ms=-1", "cleanup.policy="+policy)
	}
	var offsets kadm.Offsets
	var records []*kgo.Record
	for _, d := range all {
		name := renamed(d.Topic)
		if d.committed >= 0 {
			offsets.Add(kadm.Offset{Topic: name, Partition: d.Partition, At: d.below(d.committed), LeaderEpoch: -1, Metadata: d.metadata})
		}
		for _, recorded := range d.records {
			r := new(*recorded) // Producing a record changes its offset.
			r.Topic = name
			r.Partition = d.Partition
			if name == topology.MetaTopic(s.ID) && r.Value != nil {
				r.Key, r.Value = bytes.ReplaceAll(r.Key, []byte(recordedApp), []byte(s.ID)), bytes.ReplaceAll(r.Value,
					[]byte(recordedApp), []byte(s.ID))
			}
			records = append(records, r)
		}
	}
	kafkatest.ProduceToPartitions(s.T, s.Brokers, records...)
	if len(offsets) > 0 {
		apptest.Must(s.T, s.Admin.CommitAllOffsets(s.T.Context(), s.ID, offsets))
	}
}

// deployment returns the meta topic, but for what differs with the cluster and the run.
func deployment(s *apptest.Site) map[string]string {
	facts := map[string]string{}
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, topology.MetaTopic(s.ID)) {
		if key := string(r.Key); strings.HasPrefix(key, "topic/") || strings.HasPrefix(key, "started/") { // They hold topic ids.
			facts[key] = ""
		} else if !strings.HasPrefix(key, "progress/") {
			facts[key] = string(r.Value)
		}
	}
	return facts
}

// sources lists the topics that the application reads.
func (a *application) sources(s *apptest.Site) []string {
	return slices.DeleteFunc(s.Topics().Names(), func(name string) bool {
		internal := strings.HasPrefix(name, s.ID+"-") && !strings.HasSuffix(name, "-changelog") && name != topology.MetaTopic(s.ID)
		return !internal && !slices.ContainsFunc(a.inputs, func(input string) bool { return name == s.ID+input })
	})
}

// drain waits until the group has committed all that it reads, all at one moment.
func (a *application) drain(s *apptest.Site, in *apptest.Instance) {
	for _, name := range a.inputs {
		s.Drained(in, s.ID+name)
	}
	topics := a.sources(s)
	in.Until("every topic to be drained", func() bool {
		committed, err := s.Admin.FetchOffsets(s.T.Context(), s.ID)
		if err != nil {
			return false
		}
		ends, err := s.Admin.ListEndOffsets(s.T.Context(), topics...)
		drained := err == nil && ends.Error() == nil && len(ends) == len(topics)
		ends.Each(func(end kadm.ListedOffset) {
			at, _ := committed.Lookup(end.Topic, end.Partition)
			drained = drained && at.At >= end.Offset
		})
		return drained
	})
}

// finish runs an instance to the end of its input, and returns all the output.
func (a *application) finish(s *apptest.Site, in *apptest.Instance) []string {
	a.drain(s, in)
	count := func(prefix string) int {
		return len(slices.DeleteFunc(kafkatest.ReadAll(s.T, s.Brokers, s.ID+results), func(r *kgo.Record) bool {
			return !bytes.HasPrefix(r.Key, []byte(prefix))
		}))
	}
	in.Until("the slow calls' results", func() bool { return count("called ") >= a.calls })
	in.Until("the windows that the last watermark closes", func() bool { return count("by-letter ") >= a.closes })
	in.Stop()
	return a.outcome(s)
}

// A dead letter names its writer by a random id, and its step by a line of this package.
var (
	writerID   = regexp.MustCompile(`("__millrace.writer"\t"` + recordedApp + ` )[\w-]{22}:"`)
	sourceLine = regexp.MustCompile(`\w+\.go:\d+`)
)

func (a *application) outcome(s *apptest.Site) (lines []string) {
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.ID+results) {
		lines = append(lines, numbered("result\t"+recordText(r), r.Partition))
	}
	var letters []*kgo.Record
	if a.sizes[dead] > 0 {
		letters = kafkatest.ReadAll(s.T, s.Brokers, s.ID+dead)
	}
	for _, r := range letters {
		letter := strings.ReplaceAll(recordText(r), s.ID, recordedApp)
		lines = append(lines, "dead\t"+sourceLine.ReplaceAllString(writerID.ReplaceAllString(letter, `${1}ID:"`), "LINE"))
	}
	last := map[string]string{}
	var updates []*kgo.Record
	if a.sizes[tables] > 0 {
		updates = kafkatest.ReadAll(s.T, s.Brokers, s.ID+tables)
	}
	for _, r := range updates {
		last[string(r.Key)] = fmt.Sprintf("table\t%s\t%s", quote(r.Key), quote(r.Value))
	}
	lines = slices.AppendSeq(lines, maps.Values(last))
	slices.Sort(lines)
	return lines
}
