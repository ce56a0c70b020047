package redrive

import (
	"context"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

// A redrive copies nothing. The task that failed on a record reads it from the
// dead-letter topic, and commits how far it has come with the results.

// Signature names an application's state from one reset or restore to the next.
// The letters of any other may be of records that this state has counted.
func Signature(app string, metaTopic cluster.TopicID, epoch string) string {
	return app + " " + metaTopic.String() + ":" + epoch
}

// The reasons for which a letter is not fed back.
const (
	Foreign  = "written by another application"
	Earlier  = "written before a reset, a restore or a takeover, or not by Millrace"
	Held     = "a result or a slow call, whose input has been processed"
	Unplaced = "not from an input of this topology"
)

// skipReason says why a letter is no part of a request, or nothing if it is.
func skipReason(letter Letter, signature string, r meta.RedriveRange) string {
	app, _, _ := strings.Cut(signature, " ")
	switch {
	case letter.Signature != "" && !strings.HasPrefix(letter.Signature, app+" "):
		return Foreign
	case strings.HasSuffix(letter.Signature, task.HeldSuffix):
		return Held
	case letter.Signature != signature && (letter.At.Offset < r.Vouched.From || letter.At.Offset >= r.Vouched.To):
		return Earlier
	case letter.Origin.Topic == "" || letter.Origin.Offset < 0:
		return Unplaced
	}
	return ""
}

// Position is how far one input has come: to a position of a request, with so many of its letters.
type Position struct {
	Request meta.RedriveTag
	At, Fed int64
}

// ReadPosition takes an input's position from its offset's metadata.
func ReadPosition(metadata string) Position {
	_, numbers := offsetmeta.Decode(metadata)
	return Position{
		Request: meta.RedriveTag(numbers.Value(offsetmeta.RedriveRequestEntry)),
		At:      numbers.Value(offsetmeta.RedrivePositionEntry),
		Fed:     numbers.Value(offsetmeta.RedriveFedEntry),
	}
}

// AddTo returns a task's offset metadata with the position.
func (p Position) AddTo(metadata string) string {
	if p == (Position{}) {
		return metadata
	}
	return offsetmeta.Add(metadata, map[string]int64{
		offsetmeta.RedriveRequestEntry:  int64(p.Request),
		offsetmeta.RedrivePositionEntry: p.At,
		offsetmeta.RedriveFedEntry:      p.Fed,
	})
}

// Check refuses an input's position if the meta topic has lost its request. A position means
// the same letters only in that request and in those that follow it.
func (p Position) Check(input record.TopicPartition, control *meta.Control, signature string) error {
	if !control.Lacks(p.Request, signature) {
		return nil
	}
	return fmt.Errorf("%s has had letters from a redrive that the meta topic no longer shows, so some could be fed twice: "+
		"keep that topic's records from being deleted or copied; "+
		"then make a savepoint, restore it, and vouch for the letters that are missing", input)
}

// In returns the position as it counts among an input's letters, which may be of a later request.
func (p Position) In(input meta.RedriveInput) Position {
	if p.At <= input.First {
		return Position{At: input.First}
	}
	return p
}

// Delivery is a step of a redrive.
type Delivery struct {
	// Record is as it was first read, offset and all. It is nil in a step that only passes other letters.
	Record *record.Raw
	// Position is the input's once the record has been processed.
	Position Position
}

// passEvery bounds the letters that are read again after a restart.
const passEvery = 1000

// Follow delivers one input's letters that lie past a position. The last delivery is at their end.
func Follow(
	ctx context.Context, c *cluster.Cluster, fetcher *fetch.Fetcher, request *meta.RedriveRequest,
	input meta.RedriveInput, position Position, deliver func(Delivery) error,
) error {
	position = position.In(input)
	tag, next := request.Tag(), request.Base
	for _, r := range request.Ranges {
		shift := next - r.From // From an offset to its position.
		next += r.To - r.From
		tp := record.TopicPartition{Topic: r.Topic, Partition: r.Partition}
		err := readRange(ctx, c, fetcher, r, max(r.From, position.At-shift), min(r.To, input.End-shift), func(raw *record.Raw) error {
			letter, step := open(tp, raw), Delivery{Position: Position{Request: tag, At: raw.Offset + shift + 1, Fed: position.Fed}}
			if letter.Origin.Topic == input.Topic && letter.Origin.Partition == input.Partition &&
				skipReason(letter, request.Signature, r) == "" {
				step.Record = &record.Raw{
					Key:     letter.Key,
					Value:   letter.Value,
					Headers: letter.Headers,
					Time:    raw.Time,
					Offset:  letter.Origin.Offset,
				}
				step.Position.Fed++
			} else if step.Position.At-position.At < passEvery {
				return nil
			}
			position = step.Position
			return deliver(step)
		})
		if err != nil {
			return fmt.Errorf("read dead letters from %s: %w", tp, err)
		}
	}
	if position.At >= input.End {
		return nil
	}
	return deliver(Delivery{Position: Position{Request: tag, At: input.End, Fed: position.Fed}})
}

// readRange visits what is left of some offsets of a range, which retention may have taken.
func readRange(
	ctx context.Context, c *cluster.Cluster, fetcher *fetch.Fetcher, r meta.RedriveRange, from, to int64, visit func(*record.Raw) error,
) error {
	if from >= to {
		return nil
	}
	found, err := c.Topics(ctx, []string{r.Topic})
	topic, exists := found[r.Topic]
	switch {
	case err != nil:
		return err
	case !exists: // One broker's view may lag, so only a successor proves the letters gone.
		return errMissing
	case topic.ID.String() != r.TopicID:
		return nil
	}
	tp := record.TopicPartition{Topic: r.Topic, Partition: r.Partition}
	starts, err := c.Offsets(ctx, cluster.Start, []record.TopicPartition{tp})
	if err != nil {
		return err
	}
	return fetcher.Read(ctx, topic, r.Partition, max(from, starts[tp]), to, visit)
}

// Progress is how far a request has come, by what is committed.
type Progress struct {
	Letters, Fed int64
	Done         bool
}

// Measure returns a request's progress.
func Measure(ctx context.Context, c *cluster.Cluster, app string, request *meta.RedriveRequest) (Progress, error) {
	topics, err := c.Topics(ctx, nil)
	if err != nil {
		return Progress{}, err
	}
	var partitions []record.TopicPartition
	for _, input := range request.Inputs {
		if input.Partition < topics[input.Topic].Partitions {
			partitions = append(partitions, record.TopicPartition{Topic: input.Topic, Partition: input.Partition})
		}
	}
	committed, err := c.Committed(ctx, app, partitions, false)
	progress := Progress{Done: true}
	for _, input := range request.Inputs {
		position := ReadPosition(committed[record.TopicPartition{Topic: input.Topic, Partition: input.Partition}].Metadata).In(input)
		progress = Progress{
			Letters: progress.Letters + input.Letters,
			Fed:     progress.Fed + position.Fed,
			Done:    progress.Done && position.At >= input.End,
		}
	}
	return progress, err
}
