package meta

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// The keys.
const (
	InputLimitKey   = "limit/input"
	RestoreLimitKey = "limit/restore"
	TakeoverKey     = "takeover"
	// ReportPrefix is followed by a member's name.
	ReportPrefix = "progress/"
	// These are followed by an order's id. An order is written by [Append].
	RedrivePrefix       = "redrive/"
	RedriveClosedPrefix = "redriven/"
)

// Control is the keys at one moment. It never changes.
type Control struct {
	// The limits are in records per second for each instance: zero for none, and nil if not set.
	InputLimit, RestoreLimit *int
	// Reports go by member name, and may be of members that have gone.
	Reports map[string]ProgressReport
	// Redrive is the latest redrive, if there has been one. Closed says that it is over.
	Redrive       *RedriveRequest
	RedriveClosed bool
	// Takeover is the latest that has begun, if any has.
	Takeover *Takeover

	next int64
	// counted holds the tags of Order and of those that it follows.
	counted []RedriveTag
}

// ProgressReport is what an instance says of itself while it restores or replays.
type ProgressReport struct {
	// At is in Unix milliseconds, by the instance's clock.
	At      int64             `json:"at"`
	Input   throttle.Progress `json:"input"`
	Restore throttle.Progress `json:"restore"`
	Tasks   []RestoreProgress `json:"tasks,omitempty"`
}

// RestoreProgress is one task on its way through its changelogs, in offsets.
type RestoreProgress struct {
	Task    taskid.ID `json:"task"`
	Standby bool      `json:"standby,omitzero"`
	Done    int64     `json:"done"`
	Left    int64     `json:"left"`
}

// Takeover records that the application came from Kafka Streams.
type Takeover struct {
	// Copied names the stores whose changelogs are copies, and so were never Java's.
	Copied []string `json:"copied"`
	// Epoch is the one that it gave the application, on this Cluster.
	Epoch   string `json:"epoch"`
	Cluster string `json:"cluster"`
}

// ReadControl returns the control keys. The zero topic is one that does not exist.
func ReadControl(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Control, error) {
	return (&Control{Reports: map[string]ProgressReport{}}).Refresh(ctx, c, topic)
}

// Refresh returns the keys with what has been written since. It returns the receiver
// if nothing has, and with an error.
func (b *Control) Refresh(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Control, error) {
	fresh, next, err := readFrom(ctx, c, topic, b.next, b.clone)
	if err != nil || next == b.next {
		return b, err
	}
	fresh.next = next
	return fresh, nil
}

func (b *Control) clone() *Control {
	fresh := *b
	fresh.Reports = maps.Clone(b.Reports)
	fresh.counted = slices.Clip(b.counted)
	return &fresh
}

func (b *Control) apply(key string, data []byte) (err error) {
	_, name, _ := strings.Cut(key, "/")
	switch {
	case key == InputLimitKey:
		b.InputLimit, err = decodeOptional[int](data)
	case key == RestoreLimitKey:
		b.RestoreLimit, err = decodeOptional[int](data)
	case key == TakeoverKey:
		b.Takeover, err = decodeOptional[Takeover](data)
	case strings.HasPrefix(key, ReportPrefix):
		delete(b.Reports, name)
		// Nothing depends on a report, so one that cannot be read must not stop an instance.
		if report, _ := decodeOptional[ProgressReport](data); report != nil {
			b.Reports[name] = *report
		}
	case strings.HasPrefix(key, RedrivePrefix):
		var order *RedriveRequest
		// Of two orders that follow the same one, the first in the topic counts.
		order, err = decodeOptional[RedriveRequest](data)
		if order != nil && order.After == b.LastRedrive() {
			order.ID, _, _ = strings.Cut(name, "/")
			b.counted = append(b.counted, order.Tag())
			b.Redrive = order
			b.RedriveClosed = false
		}
	case strings.HasPrefix(key, RedriveClosedPrefix):
		b.RedriveClosed = b.RedriveClosed || name == b.LastRedrive()
	}
	return err
}

// LastRedrive returns the id of the latest redrive, or nothing.
func (b *Control) LastRedrive() string {
	if b.Redrive == nil {
		return ""
	}
	return b.Redrive.ID
}

// Lacks reports whether a tag is that of an order with this signature which does not
// count on the board. The letters that such an order covered are unknown.
func (b *Control) Lacks(tag RedriveTag, signature string) bool {
	return tag != 0 && tag.signedBy(signature) && !slices.Contains(b.counted, tag)
}
