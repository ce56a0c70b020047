package external

import (
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/millrace/millrace/internal/engine/task"
)

const (
	checkpointVersion = 1
	// mostRefusals and longestCause keep a checkpoint under the 64 KiB that sinks are promised.
	mostRefusals = 100
	longestCause = 256
	// marksPerRetention is how many marks cover the retention. Records outlive it by up to two of their intervals.
	marksPerRetention = 8
)

// checkpoint is the library's part of a sink's position. Its JSON is a stored format: see docs/internals/formats.md.
type checkpoint struct {
	Version int `json:"version"`
	// Generation orders the topics that have fed the sink. It is the same in all partitions of one.
	Generation int64 `json:"generation"`
	// Marks are in order. They are kept here so that they outlive restarts, and go back with a backup.
	Marks []mark `json:"marks,omitempty"`
	// Refused lists, in order, the records before the position that were left out, and whose
	// dead letters Kafka was not known to have committed.
	Refused []refusal `json:"refused,omitempty"`
	// Successor is set only in a position that feeds nothing. It names an application that has carried on from this one.
	Successor string `json:"successor,omitempty"`
}

// mark says that the sink had reached an offset by a wall time, so that any later backup has too.
type mark struct {
	Offset int64 `json:"offset"`
	Time   int64 `json:"time"`
}

// refusal is a record that is left out of the sink.
type refusal struct {
	Offset int64      `json:"offset"`
	Stage  task.Stage `json:"stage"`
	Cause  string     `json:"cause"`
}

func newRefusal(offset int64, stage task.Stage, cause error) refusal {
	text := cause.Error()
	text = strings.ToValidUTF8(text[:min(len(text), longestCause)], "?")
	printable := func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}
	return refusal{Offset: offset, Stage: stage, Cause: strings.Map(printable, text)}
}

func (c checkpoint) encode() (string, error) {
	c.Version = checkpointVersion
	data, err := json.Marshal(c)
	return string(data), err
}

// decodeCheckpoint reads that of a position. Only a position that was never written has none.
func decodeCheckpoint(p Position) (c checkpoint, _ error) {
	if p == (Position{}) {
		return c, nil
	}
	err := json.Unmarshal([]byte(p.Checkpoint), &c)
	switch {
	case c.Version > checkpointVersion:
		return c, fmt.Errorf("the sink's checkpoint has format %d, and this release reads %d: run the release that wrote it",
			c.Version, checkpointVersion)
	case err != nil || c.Version < 1 || p.Offset < 0:
		return c, fmt.Errorf("the sink returned offset %d with the checkpoint %.80q, which the library did not write: "+
			"a sink must store both fields of a position, and return them unchanged", p.Offset, p.Checkpoint)
	}
	return c, nil
}

// withoutLettersBefore returns the checkpoint without the refusals that a committed offset has passed.
func (c checkpoint) withoutLettersBefore(committed int64) checkpoint {
	c.Refused = slices.DeleteFunc(slices.Clone(c.Refused), func(r refusal) bool { return r.Offset < committed })
	return c
}

// marked returns the checkpoint with a new mark if one is due, and with only the last of those that have expired.
func (c checkpoint) marked(now mark, retention time.Duration) checkpoint {
	var last mark
	if len(c.Marks) > 0 {
		last = c.Marks[len(c.Marks)-1]
	}
	if now.Offset > last.Offset && now.Time-last.Time >= retention.Milliseconds()/marksPerRetention {
		c.Marks = append(slices.Clone(c.Marks), now)
	}
	c.Marks = c.Marks[max(c.expired(now.Time, retention)-1, 0):]
	return c
}

// expired counts the marks that are at least as old as the retention.
func (c checkpoint) expired(now int64, retention time.Duration) int {
	if i := slices.IndexFunc(c.Marks, func(m mark) bool { return now-m.Time < retention.Milliseconds() }); i >= 0 {
		return i
	}
	return len(c.Marks)
}

// purgeable returns the offset that every backup within the retention has reached.
func (c checkpoint) purgeable(now int64, retention time.Duration) int64 {
	if count := c.expired(now, retention); count > 0 {
		return c.Marks[count-1].Offset
	}
	return 0
}
