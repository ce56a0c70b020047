package meta

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// The keys of [Control].
const (
	InputLimitKey   = "limit/input"
	RestoreLimitKey = "limit/restore"
	TakeoverKey     = "takeover"
	// ReportPrefix is followed by a member's name.
	ReportPrefix = "progress/"
	// These are followed by a request's id. A request is written by [Append].
	RedrivePrefix       = "redrive/"
	RedriveClosedPrefix = "redriven/"
)

// Control is the keys by which commands and running instances talk to each other, at one
// moment. It never changes, so goroutines may share it.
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
	// Savepoints is how the latest live savepoints have ended.
	Savepoints Savepoints
	Operations
	// Shadow is nil unless the application began as one. WrittenOut says that the write-outs of its promotion are over.
	Shadow     *Shadow
	WrittenOut bool
	// ShadowBarred says that [WriteShadow] still keeps the first release out.
	ShadowBarred bool

	next cluster.Position
	// counted holds the tags of Redrive and of those that it follows.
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
func (k *Control) Refresh(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Control, error) {
	partition := record.TopicPartition{Topic: topic.Name}
	truncations, err := c.Truncations(ctx, map[record.TopicPartition]cluster.Position{partition: k.next})
	if err != nil {
		return k, err
	}
	if at, truncated := truncations[partition]; truncated {
		c.Logger.Warn("the meta topic has been truncated, and is read again: repeat any limit, redrive or deploy that it has lost",
			zap.String("topic", topic.Name), zap.Int64("first", at), zap.Int64("last", k.next.Offset-1))
		fresh, err := ReadControl(ctx, c, topic)
		if err != nil {
			return k, err
		}
		return fresh, nil
	}
	fresh, next, err := readFrom(ctx, c, topic, k.next, k.clone)
	if err != nil || next == k.next {
		return k, err
	}
	fresh.next = next
	return fresh, nil
}

func (k *Control) clone() *Control {
	fresh := *k
	fresh.Reports = maps.Clone(k.Reports)
	fresh.counted = slices.Clip(k.counted)
	fresh.Operations = k.Operations.clone()
	return &fresh
}

func (k *Control) apply(key string, data []byte) (err error) {
	_, name, _ := strings.Cut(key, "/")
	switch {
	case key == InputLimitKey:
		k.InputLimit, err = decodeOptional[int](data)
	case key == RestoreLimitKey:
		k.RestoreLimit, err = decodeOptional[int](data)
	case key == TakeoverKey:
		k.Takeover, err = decodeOptional[Takeover](data)
	case key == ShadowKey:
		k.Shadow, err = decodeOptional[Shadow](data)
	case key == shadowBarKey:
		k.ShadowBarred = data != nil
	case key == WrittenOutKey:
		k.WrittenOut, err = decode[bool](data)
	case strings.HasPrefix(key, OrderPrefix):
		err = k.applyOrder(key, data)
	case strings.HasPrefix(key, VerdictPrefix):
		err = k.applyVerdict(key, data)
	case strings.HasPrefix(key, SavepointPrefix):
		k.Savepoints.apply(key, data)
	case strings.HasPrefix(key, ReportPrefix):
		delete(k.Reports, name)
		// Nothing depends on a report, so one that cannot be read must not stop an instance.
		if report, _ := decodeOptional[ProgressReport](data); report != nil {
			k.Reports[name] = *report
		}
	case strings.HasPrefix(key, RedrivePrefix):
		var request *RedriveRequest
		// Of two requests that follow the same one, the first in the topic counts.
		request, err = decodeOptional[RedriveRequest](data)
		if request != nil && request.After == k.LastRedrive() {
			request.ID, _, _ = strings.Cut(name, "/")
			k.counted = append(k.counted, request.Tag())
			k.Redrive = request
			k.RedriveClosed = false
		}
	case strings.HasPrefix(key, RedriveClosedPrefix):
		k.RedriveClosed = k.RedriveClosed || name == k.LastRedrive()
	}
	return err
}

// LastRedrive returns the id of the latest redrive, or nothing.
func (k *Control) LastRedrive() string {
	if k.Redrive == nil {
		return ""
	}
	return k.Redrive.ID
}

// Lacks reports whether a tag is that of a request with this signature which does not
// count. The letters that such a request covered are unknown.
func (k *Control) Lacks(tag RedriveTag, signature string) bool {
	return tag != 0 && tag.signedBy(signature) && !slices.Contains(k.counted, tag)
}
