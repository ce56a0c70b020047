package offsetmeta

import (
	"maps"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
)

// The texts are what TopicPartitionMetadata.encode gives in Kafka Streams 4.4.0.
func TestOffsetMetadataHasJavasBytes(t *testing.T) {
	for _, c := range []struct {
		text  string
		time  int64
		named map[string]int64
	}{
		{"AgAAAAAAAAPo", 1000, nil},
		{"Av//////////", record.NoTime, nil},
		{"AgAAAYvP5WgAAAAAAgAAAAFhAAAAAAAAAAUAAAAIesOkaGx1bmf//////////w==", 1_700_000_000_000, map[string]int64{"a": 5, "zählung": -1}},
	} {
		if got := Encode(c.time, c.named); got != c.text {
			t.Errorf("%d and %v encode as %q, want %q", c.time, c.named, got, c.text)
		}
		if time, named := Decode(c.text); time != c.time || !maps.Equal(named.Entries(), c.named) {
			t.Errorf("%q decodes as %d and %v, want %d and %v", c.text, time, named, c.time, c.named)
		}
	}
}

func TestOffsetMetadataOfOtherWriters(t *testing.T) {
	for text, want := range map[string]int64{
		"AQAAAAAAAAPo":                         1000, // Java's version 1
		"AgAAAAAAAAPoAAAAAf////8AAAAAAAAAAQ==": 1000, // a name longer than the data
		"":                                     record.NoTime,
		"set by hand":                          record.NoTime,
		"AgAA":                                 record.NoTime,
		"AwAAAAAAAAPo":                         record.NoTime,
	} {
		if got, named := Decode(text); got != want || len(named.Entries()) > 0 {
			t.Errorf("%q decodes as %d and %v, want %d alone", text, got, named, want)
		}
	}
}

func TestOffsetMetadataKeepsTheLargestOfEachName(t *testing.T) {
	var named Numbers
	named.Merge(Encode(0, map[string]int64{"a": 1, "b": 9}))
	named.Merge(Encode(0, map[string]int64{"a": 2, "b": 8}))
	if want := map[string]int64{"a": 2, "b": 9}; !maps.Equal(named.Entries(), want) {
		t.Errorf("got %v, want %v", named, want)
	}
}

func TestChangelogEntriesKeepTheirStoredNames(t *testing.T) {
	for id, want := range map[[16]byte]string{{0xff, 1}: "@_wEAAAAAAAAAAAAAAAAAAA", {}: "@K2klpYq1gm6pjv12MASXvA"} {
		if got := ChangelogEntry("cluster", "counts", id); got != want {
			t.Errorf("the entry for topic id %x is %q, want %q", id, got, want)
		}
	}
}
