package task

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// ErrorHeaderPrefix starts the headers that Java's dead letters carry too.
const ErrorHeaderPrefix = "__streams.errors."

// SignatureHeader comes last in a dead letter, and says who wrote it. Its value ends
// in HeldSuffix if a step had held the record, so that its earlier effects stay.
const (
	SignatureHeader = "__millrace.writer"
	HeldSuffix      = " held"
)

// maxErrorText bounds a dead letter's message and its stack trace.
const maxErrorText = 4 << 10

func sendDeadLetter(s *Step, topic string, e *RecordError, raw *record.Raw, held bool) error {
	to, err := s.Topic(topic)
	if err != nil {
		return err
	}
	trace := "in step " + e.Step
	if panicked, ok := errors.AsType[*PanicError](e.Err); ok {
		trace += "\n" + string(panicked.Stack)
	}
	headers := slices.Clip(raw.Headers)
	for _, h := range [][2]string{
		{"exception", ExceptionName(e.Err)},
		{"message", e.Err.Error()},
		{"stacktrace", trace},
		{"topic", e.Topic},
		{"partition", strconv.Itoa(int(e.Partition))},
		{"offset", strconv.FormatInt(e.Offset, 10)},
	} {
		text := strings.ToValidUTF8(h[1][:min(len(h[1]), maxErrorText)], "?")
		headers = append(headers, serde.Header{Key: ErrorHeaderPrefix + h[0], Value: []byte(text)})
	}
	if signature := s.task.config.Signature; signature != nil {
		if held {
			signature = append(slices.Clip(signature), HeldSuffix...)
		}
		headers = append(headers, serde.Header{Key: SignatureHeader, Value: signature})
	}
	time := raw.Time
	if time < 0 || time > record.MaxTime || asRefusal(e.Err) != nil {
		time = s.task.wall // The broker would refuse the record's own.
	}
	return s.SendOutput(topic, to, s.Partition(raw.Key, to.Partitions), raw.Key, raw.Value, time, headers)
}

// ExceptionName returns the Go type of the innermost error. Readers of dead letters match on
// these names, so the library's own errors keep theirs wherever their types are declared.
func ExceptionName(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	switch err.(type) { //nolint:errorlint // It is the innermost.
	case *record.TooLargeError:
		return "*flow.TooLargeError"
	case *PanicError:
		return "*task.PanicError"
	case *Refusal:
		return "*task.Refusal"
	default:
		return fmt.Sprintf("%T", err)
	}
}
