package web

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/runtime"
)

// operationsReport has an entry for each optional feature that the instance uses. Times are Unix milliseconds, or zero.
// The errors of sinks and outboxes are left out, since a database's may quote a row.
type operationsReport struct {
	Bound      *boundReport      `json:"bound,omitzero"`
	Shadow     *shadowReport     `json:"shadow,omitzero"`
	Cutover    *cutoverReport    `json:"cutover,omitzero"`
	Snapshots  *snapshotsReport  `json:"snapshots,omitzero"`
	Savepoints *savepointsReport `json:"savepoints,omitzero"`
	Sinks      []sinkReport      `json:"sinks"`
	Outboxes   []outboxReport    `json:"outboxes"`
}

type boundReport struct {
	Until        string `json:"until"`
	Found        bool   `json:"found"`
	InputLeft    int64  `json:"inputLeft"`
	InternalLeft int64  `json:"internalLeft"`
	WaitsFor     string `json:"waitsFor"`
	Drained      bool   `json:"drained"`
}

type shadowReport struct {
	Of         string   `json:"of"`
	Muted      bool     `json:"muted"`
	WritingOut []string `json:"writingOut"`
	// Kept counts the muted records by output, and WrittenOut the rows by table.
	Kept       map[string]int64 `json:"kept"`
	WrittenOut map[string]int64 `json:"writtenOut"`
}

type cutoverReport struct {
	Step      string `json:"step"`
	FencedBy  string `json:"fencedBy"`
	SilenceMs int64  `json:"silenceMs"`
}

type snapshotsReport struct {
	Uploads       int64  `json:"uploads"`
	Failures      int64  `json:"failures"`
	UploadedBytes int64  `json:"uploadedBytes"`
	Restores      int64  `json:"restores"`
	Fallbacks     int64  `json:"fallbacks"`
	LastProblem   string `json:"lastProblem"`
}

type savepointsReport struct {
	Last     int64   `json:"last"`
	Location string  `json:"location"`
	Bytes    int64   `json:"bytes"`
	HeldMs   float64 `json:"heldMs"`
	Failures int     `json:"failures"`
	FailedAt int64   `json:"failedAt"`
	Failure  string  `json:"failure"`
}

type sinkReport struct {
	Name     string `json:"name"`
	Lag      int64  `json:"lag"`
	Records  int64  `json:"records"`
	Retries  int64  `json:"retries"`
	Failing  int    `json:"failing"`
	FailedAt int64  `json:"failedAt"`
}

type outboxReport struct {
	Table    string `json:"table"`
	Topic    string `json:"topic"`
	Relaying bool   `json:"relaying"`
	Failing  bool   `json:"failing"`
	Relayed  int64  `json:"relayed"`
	Retries  int64  `json:"retries"`
	CaughtUp int64  `json:"caughtUp"`
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func reportOperations(status runtime.Status, hasSnapshots bool) (r operationsReport) {
	if b := status.Bound; b != nil {
		r.Bound = &boundReport{
			Until: b.Until, Found: b.Bound != nil, InputLeft: b.InputLeft, InternalLeft: b.InternalLeft,
			WaitsFor: b.WaitsFor, Drained: b.Drained,
		}
	}
	if s := status.Shadow; s != nil {
		r.Shadow = &shadowReport{
			Of: s.Of, Muted: s.Muted, WritingOut: s.WritingOut, Kept: status.Counts.Muted, WrittenOut: status.Counts.WrittenOut,
		}
	}
	if c := status.Cutover; c != (runtime.CutoverStatus{}) {
		r.Cutover = &cutoverReport{Step: c.Stage, FencedBy: c.FencedBy, SilenceMs: int64(math.Round(c.SilenceSeconds * 1000))}
	}
	if s := status.Snapshots; hasSnapshots {
		r.Snapshots = &snapshotsReport{
			Uploads: s.Uploads, Failures: s.Failures, UploadedBytes: s.UploadedBytes,
			Restores: s.Restores, Fallbacks: s.Fallbacks, LastProblem: s.LastError,
		}
	}
	if s := status.Savepoints; !s.Last.IsZero() || s.Failures > 0 {
		r.Savepoints = &savepointsReport{
			Last: millis(s.Last), Location: s.Location, Bytes: s.Bytes, HeldMs: s.HeldSeconds * 1000,
			Failures: s.Failures, FailedAt: millis(s.LastErrorAt), Failure: s.LastError,
		}
	}
	for _, s := range status.Sinks {
		r.Sinks = append(r.Sinks, sinkReport{
			Name: s.Name, Lag: s.Lag, Records: s.Records, Retries: s.Retries, Failing: s.Failing, FailedAt: millis(s.LastErrorAt),
		})
	}
	for _, o := range status.Outboxes {
		r.Outboxes = append(r.Outboxes, outboxReport{
			Table: o.Table, Topic: o.Topic, Relaying: o.Relaying, Failing: o.Err != nil,
			Relayed: o.Relayed, Retries: o.Retries, CaughtUp: millis(o.CaughtUp),
		})
	}
	return r
}
