package meta

import (
	"context"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// The keys of [Savepoints].
const (
	SavepointPrefix     = "savepoint/"
	lastSavepointKey    = SavepointPrefix + "last"
	savepointFailureKey = SavepointPrefix + "failure"
)

// longestReason keeps a failure's record small.
const longestReason = 1000

// Savepoints is how an application's latest live savepoints have ended. Either part may be nil.
type Savepoints struct {
	Last    *SavedState
	Failure *SavepointFailure
}

// SavedState describes a savepoint.
type SavedState struct {
	// At is the moment of its cut, in Unix milliseconds.
	At         int64  `json:"at"`
	Location   string `json:"location"`
	Bytes      int64  `json:"bytes"`
	HeldMillis int64  `json:"heldMillis"`
}

// SavepointFailure is the latest savepoint to be abandoned, if none has been made since.
type SavepointFailure struct {
	// At is in Unix milliseconds.
	At     int64  `json:"at"`
	Reason string `json:"reason"`
	// InARow counts it and those before it. Two commands that fail at once may count as one.
	InARow int `json:"inARow"`
}

// apply skips a value that it cannot read. Nothing depends on one, so it must not stop an instance.
func (s *Savepoints) apply(key string, data []byte) {
	switch key {
	case lastSavepointKey:
		s.Last, _ = decodeOptional[SavedState](data)
	case savepointFailureKey:
		s.Failure, _ = decodeOptional[SavepointFailure](data)
	}
}

// NoteSavepoint records a success, which ends a run of failures.
func NoteSavepoint(ctx context.Context, c *cluster.Cluster, topic cluster.Topic, saved SavedState) error {
	return Write(ctx, c, topic.Name, map[string]any{lastSavepointKey: saved, savepointFailureKey: nil})
}

// NoteSavepointFailure records a failure.
func NoteSavepointFailure(ctx context.Context, c *cluster.Cluster, topic cluster.Topic, at time.Time, reason string) error {
	control, err := ReadControl(ctx, c, topic)
	if err != nil {
		return err
	}
	failure := SavepointFailure{At: at.UnixMilli(), Reason: strings.ToValidUTF8(reason[:min(len(reason), longestReason)], "?"), InARow: 1}
	if before := control.Savepoints.Failure; before != nil {
		failure.InARow += before.InARow
	}
	return Write(ctx, c, topic.Name, map[string]any{savepointFailureKey: failure})
}

// SavepointSummary has the fields of streams.SavepointStatus, which describes them.
type SavepointSummary struct {
	Last        time.Time
	Location    string
	Bytes       int64
	HeldSeconds float64
	Failures    int
	LastError   string
	LastErrorAt time.Time
}

// Summary returns the outcomes as status reports show them.
func (s Savepoints) Summary() (summary SavepointSummary) {
	if s.Last != nil {
		summary.Last = time.UnixMilli(s.Last.At).UTC()
		summary.Location = s.Last.Location
		summary.Bytes = s.Last.Bytes
		summary.HeldSeconds = (time.Duration(s.Last.HeldMillis) * time.Millisecond).Seconds()
	}
	if s.Failure != nil {
		summary.Failures = s.Failure.InARow
		summary.LastErrorAt = time.UnixMilli(s.Failure.At).UTC()
		summary.LastError = s.Failure.Reason
	}
	return summary
}
