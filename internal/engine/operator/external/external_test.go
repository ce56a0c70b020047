package external

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// Sinks hold this text, so every later release must read it.
const storedCheckpoint = `{"version":1,"generation":2,"marks":[{"offset":40,"time":1767225600000}],` +
	`"refused":[{"offset":57,"stage":"produce","cause":"too long"}]}`

func TestTheCheckpointKeepsItsFormat(t *testing.T) {
	want := checkpoint{
		Version: 1, Generation: 2, Marks: []mark{{Offset: 40, Time: 1767225600000}},
		Refused: []refusal{{Offset: 57, Stage: task.StageProduce, Cause: "too long"}},
	}
	if got, err := decodeCheckpoint(Position{Offset: 60, Checkpoint: storedCheckpoint}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if got, err := want.encode(); err != nil || got != storedCheckpoint {
		t.Errorf("wrote %s, %v", got, err)
	}
}

// A sink holds this text under the id of an application that another has carried on from.
const storedSuccessor = `{"version":1,"generation":0,"successor":"billing-v2"}`

func TestTheNoteOfASuccessorKeepsItsFormat(t *testing.T) {
	note := Partition{Application: "billing", Name: "rows", TopicID: "B"}
	got, err := newHistory(map[Partition]Position{note: {Checkpoint: storedSuccessor}})
	want := history{topics: map[string]*fedTopic{}, successors: []string{"billing-v2"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if got, err := (checkpoint{Successor: "billing-v2"}).encode(); err != nil || got != storedSuccessor {
		t.Errorf("wrote %s, %v", got, err)
	}
}

func TestAnyCauseFitsInACheckpoint(t *testing.T) {
	for _, text := range []string{"\x00", `"`, "\xff\x01", "\u2028", "é"} {
		var c checkpoint
		for range mostRefusals {
			c.Refused = append(c.Refused, newRefusal(1<<62, task.StageProduce, errors.New("x"+strings.Repeat(text, 1000))))
		}
		got, err := c.encode()
		if err != nil || len(got) > 62<<10 || !utf8.ValidString(got) || strings.Contains(got, "\x00") || strings.Contains(got, `\u0000`) {
			t.Errorf("causes of %q give %d bytes, %v: %.80s", text, len(got), err, got)
		}
	}
}

// The sink passes one offset a minute, so the offset of a backup is its time in minutes.
func TestRecordsOutliveTheRetentionByAQuarterAtMost(t *testing.T) {
	const retention, start = 8 * 60, 1 << 40
	var c checkpoint
	for minute := range int64(5 * retention) {
		now := start + minute*time.Minute.Milliseconds()
		c = c.marked(mark{Offset: minute, Time: now}, retention*time.Minute)
		purged := c.purgeable(now, retention*time.Minute)
		if purged > max(minute-retention, 0) || purged < minute-retention*5/4 || len(c.Marks) > marksPerRetention+2 {
			t.Fatalf("minute %d purges up to %d, with %d marks", minute, purged, len(c.Marks))
		}
	}
}

func TestARefusedRecordIsFoundByHalving(t *testing.T) {
	const records = defaultBatchRecords
	for _, bad := range []int{0, 1, 4999, 5000, 7777, records - 1} {
		s, front := newSizer(records), 0
		s.refused(records)
		for writes := 1; ; writes++ {
			size := s.next()
			if writes > 15 {
				t.Fatalf("record %d is still not found", bad)
			}
			if bad >= front+size {
				s.written(size)
				front += size
				continue
			}
			if size == 1 {
				break
			}
			s.refused(size)
		}
		s.gaveUp()
		for range 10 {
			s.written(s.next())
		}
		if front != bad || s.next() != records {
			t.Errorf("the search for %d ended at %d, and batches have grown back to %d", bad, front, s.next())
		}
	}
}

func TestWhichTopicsMayBeginToFeedASink(t *testing.T) {
	type topics = map[string]*fedTopic
	fed := func(generation int64, offsets ...int64) *fedTopic {
		topic := &fedTopic{generation: generation, offsets: map[int32]int64{}}
		for partition, offset := range offsets {
			topic.offsets[int32(partition)] = offset
		}
		return topic
	}
	origin := func(application string, shadowed bool) *topology.SinkOrigin {
		return &topology.SinkOrigin{Application: application, TopicID: "A", Offsets: []int64{5, 0}, Shadowed: shadowed}
	}
	restored, copied, shadowed := origin("app", false), origin("old", false), origin("old", true)
	const repeats, gap = "AcceptRepeats", "SkipLostInput"
	for name, c := range map[string]struct {
		origin       *topology.SinkOrigin
		own, earlier topics
		allowed      settings
		want         string
	}{
		"first start":               {},
		"reset":                     {own: topics{"A": fed(1, 5)}, want: repeats},
		"reset, accepted":           {own: topics{"A": fed(1, 5)}, allowed: settings{acceptRepeats: true}},
		"at the savepoint":          {origin: restored, own: topics{"A": fed(2, 5), "Z": fed(1, 9)}},
		"past the savepoint":        {origin: restored, own: topics{"A": fed(1, 5, 1)}, want: repeats},
		"past it, accepted":         {origin: restored, own: topics{"A": fed(1, 6)}, allowed: settings{acceptRepeats: true}},
		"restored twice":            {origin: restored, own: topics{"A": fed(1, 5), "B": fed(2, 3)}, want: repeats},
		"short of the savepoint":    {origin: restored, own: topics{"A": fed(1, 4)}, allowed: settings{acceptRepeats: true}, want: gap},
		"short of it, accepted":     {origin: restored, own: topics{"A": fed(1, 4)}, allowed: settings{skipLost: true}},
		"before its topic":          {origin: restored, own: topics{"Z": fed(1, 9)}, allowed: settings{acceptRepeats: true}, want: gap},
		"positions deleted":         {origin: restored},
		"a copy":                    {origin: copied, earlier: topics{"A": fed(1, 5)}},
		"a copy of a running one":   {origin: copied, earlier: topics{"A": fed(1, 6)}, want: repeats},
		"a copy under a used id":    {origin: copied, own: topics{"B": fed(1, 1)}, earlier: topics{"A": fed(1, 5)}, want: repeats},
		"a shadow":                  {origin: shadowed, earlier: topics{"A": fed(1, 6, 2)}},
		"a backup from before that": {origin: shadowed, earlier: topics{"A": fed(1, 4)}, want: gap},
	} {
		if c.origin == restored {
			c.earlier = c.own
		}
		own, earlier := history{topics: c.own}, history{topics: c.earlier}
		err := succession{partition: Partition{Application: "app"}, origin: c.origin, own: own, earlier: earlier}.check(c.allowed)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want a remedy of %q", name, err, c.want)
		}
	}
}
