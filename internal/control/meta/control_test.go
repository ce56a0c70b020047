package meta

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/throttle"
)

func TestVersionOneOpens(t *testing.T) {
	fixture, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	got := &Control{Reports: map[string]ProgressReport{}}
	for line := range strings.Lines(string(fixture)) {
		var value []byte
		key, text, present := strings.Cut(strings.TrimSpace(line), " ")
		if present {
			value = []byte(text)
		}
		if err := got.apply(key, value); err != nil {
			t.Fatal(key, err)
		}
	}
	want := &Control{
		InputLimit: new(5000),
		Takeover:   &Takeover{Copied: []string{"counts"}, Epoch: "E1", Cluster: "C1"},
		Reports: map[string]ProgressReport{"pod-0": {
			At: 1767225600000, Input: throttle.Progress{Limit: 5000, Done: 10, Left: 20, PerSecond: 2.5},
			Restore: throttle.Progress{Done: 3, Left: 4, PerSecond: 1},
			Tasks:   []RestoreProgress{{Task: taskid.ID{Subtopology: "orders", Partition: 1}, Standby: true, Done: 3, Left: 4}},
		}},
		Redrive: &RedriveRequest{
			ID: "B", After: "A", Signature: "billing M:E1", Base: 4,
			Ranges: []RedriveRange{{Topic: "dead", TopicID: "D", From: 4, To: 10, Vouched: OffsetSpan{From: 5, To: 7}}},
			Inputs: []RedriveInput{{Topic: "orders", Partition: 1, Letters: 3, First: 5, End: 9}},
		},
		counted: []RedriveTag{-5051124421237301621, -5051124423536357583},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Control{}, Operations{})); diff != "" {
		t.Fatal(diff)
	}
}

func TestRedriveRequestThatCannotBeReadIsRefused(t *testing.T) {
	for value, want := range map[string]string{
		`{"version":2,"value":{}}`: "upgrade",
		`{}`:                       "not one that Millrace wrote",
		`]`:                        "not one that Millrace wrote",
	} {
		if err := new(Control).apply(RedrivePrefix+"A", []byte(value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", value, err)
		}
	}
}
