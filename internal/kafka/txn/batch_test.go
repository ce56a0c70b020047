package txn

import (
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

func TestTheFirstOffsetCarriesTheEndOfEveryChangelog(t *testing.T) {
	records := &Records{Spare: &sync.Pool{}}
	records.Add("out", 0, &record.Raw{})
	records.Add("written-changelog", 0, &record.Raw{})
	records.landings[0].add(899)
	records.landings[1].add(41)
	metadata := offsetmeta.Encode(1000, map[string]int64{"clock": 7})
	batch := Batch{Tasks: []TaskBatch{{
		Records: records,
		Offsets: []Offset{
			{Committed: cluster.Committed{At: 5, Metadata: metadata}},
			{Committed: cluster.Committed{At: 6, Metadata: metadata}},
		},
		Changelogs: []Changelog{{Topic: "written-changelog", Entry: "written", End: 30}, {Topic: "idle-changelog", Entry: "idle", End: 11}},
	}}}
	results := make([]TaskResult, 1)
	sent := batch.offsetsToSend(results)

	time, numbers := offsetmeta.Decode(sent[0].Metadata)
	want := map[string]int64{"clock": 7, "written": 42, "idle": 11}
	if time != 1000 || !maps.Equal(numbers.Entries(), want) || sent[1].Metadata != metadata {
		t.Errorf("the first offset has time %d and numbers %v, and the second %q", time, numbers, sent[1].Metadata)
	}
	if !maps.Equal(results[0].ChangelogEnds, map[string]int64{"written-changelog": 42}) || !slices.Equal(results[0].Sent, sent) {
		t.Errorf("the result is %+v", results[0])
	}
	if batch.Tasks[0].Offsets[0].Metadata != metadata {
		t.Error("the caller's offsets have changed")
	}
}

func TestRecordAtAnOffsetThatWasTakenMarksTheChangelogAsLost(t *testing.T) {
	for name, test := range map[string]struct {
		offsets []int64
		lost    bool
	}{
		"at the end":              {[]int64{30, 31}, false},
		"past a marker":           {[]int64{31, 32}, false},
		"at offsets not told":     {[]int64{-1, -1}, false},
		"before the end":          {[]int64{29, 30, 31}, true},
		"before its own previous": {[]int64{30, 31, 31, 32}, true},
	} {
		records := &Records{Spare: &sync.Pool{}}
		records.Add("changelog", 0, &record.Raw{})
		for _, offset := range test.offsets {
			records.landings[0].add(offset)
		}
		changelogs := []Changelog{{Topic: "changelog", Entry: "@", End: 30}}
		result := TaskBatch{Records: records, Offsets: []Offset{{}}, Changelogs: changelogs}.result()
		// The bytes are stored: version 2, no time, and the one entry "@" at 2^62.
		marked := result.Sent[0].Metadata == "Av//////////AAAAAQAAAAFAQAAAAAAAAAA="
		if marked != test.lost || (result.Truncated != nil) != test.lost {
			t.Errorf("%s: the metadata is %q, and the error %v", name, result.Sent[0].Metadata, result.Truncated)
		}
	}
}
