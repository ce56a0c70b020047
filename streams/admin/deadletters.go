package admin

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// DeadLetter is a record that an error policy has set aside.
type DeadLetter struct {
	// Place is where the letter is. Origin is where the record was read, or zero if
	// its headers do not say.
	Place, Origin Offset
	// Key and Value are the record's own bytes. Nil is null.
	Key, Value []byte
	Time       time.Time
	// Headers leave out those that describe the error.
	Headers []serde.Header
	// Error is the error's text. Trace names the step and, for a panic, has the stack.
	Error, Trace string
}

var errEnough = errors.New("the caller has had enough")

// DeadLetters reads the topics that the application's error policies name, one
// partition after another, up to their present ends. A shared topic yields the letters
// of every application, and a redrive removes none. An error comes last.
func DeadLetters(ctx context.Context, app *streams.App) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		err := connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) error {
			topics := config.Plan.DeadLetterTopics()
			if len(topics) == 0 {
				return redrive.ErrNoTopic
			}
			return redrive.Read(ctx, c, topics, stallTimeout(config), func(l redrive.Letter) error {
				letter := DeadLetter{
					Place:   offsetOf(l.At),
					Origin:  offsetOf(l.Origin),
					Key:     l.Key,
					Value:   l.Value,
					Time:    l.Time,
					Headers: l.Headers,
					Error:   l.Error,
					Trace:   l.Trace,
				}
				if !yield(letter, nil) {
					return errEnough
				}
				return nil
			})
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(DeadLetter{}, err)
		}
	}
}

func offsetOf(p redrive.Place) Offset {
	return Offset{Topic: p.Topic, Partition: p.Partition, Offset: p.Offset}
}
