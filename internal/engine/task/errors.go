package task

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/millrace/millrace/internal/base/fatal"
)

// Stage is where a record failed.
type Stage string

// The stages, each with a policy of its own.
const (
	StageDecode  Stage = "decode"
	StageProcess Stage = "process"
	StageProduce Stage = "produce"
)

// RecordError is a failure of a step, with its place.
type RecordError struct {
	Stage Stage
	Step  string
	// Topic is empty and Offset is -1 when no input record caused the work.
	Topic     string
	Partition int32
	Offset    int64
	Err       error
}

func (e *RecordError) Error() string {
	if e.Topic == "" {
		return fmt.Sprintf("step %s failed on partition %d, in work that no one record caused: %v; fix the cause and start again",
			e.Step, e.Partition, e.Err)
	}
	if fatal.Is(e.Err) {
		return fmt.Sprintf("step %s cannot go on, at topic %q partition %d offset %d: %v", e.Step, e.Topic, e.Partition, e.Offset, e.Err)
	}
	option := map[Stage]string{StageDecode: "OnDecodeError", StageProcess: "OnProcessError", StageProduce: "OnProduceError"}[e.Stage]
	return fmt.Sprintf("cannot %s the record at topic %q partition %d offset %d, in step %s: "+
		"%v; fix the cause, or use streams.%s to skip or dead-letter such records",
		e.Stage, e.Topic, e.Partition, e.Offset, e.Step, e.Err, option)
}

func (e *RecordError) Unwrap() error { return e.Err }

// Failure is an error from Process, Tick or Flush that says what the shell may
// do next. Any other error from them means: abort and stop.
type Failure struct {
	*RecordError
	// Replay, if set, asks the shell to abort and start the task again with it.
	// Otherwise the application must stop.
	Replay *Replay
	// Clean means that the failed work left no trace, so what came before it
	// may still be flushed and committed.
	Clean bool
}

func (f *Failure) Unwrap() error { return f.RecordError }

// PanicError is a panic in user code.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// recoverInto turns a panic into an error. It must be deferred directly.
func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{Value: value, Stack: debug.Stack()}
	}
}

// Protect runs user code, and returns its panic as an error.
func Protect(work func() error) (err error) {
	defer recoverInto(&err)
	return work()
}

// Refusal is an error from a Reader for a record that is well formed but not
// wanted. It never stops the task: the record is counted, and dead-lettered if
// the decode policy names a topic.
type Refusal struct {
	Reason string
	Err    error
}

func (r *Refusal) Error() string { return r.Reason + ": " + r.Err.Error() }

func asRefusal(err error) *Refusal {
	refusal, _ := errors.AsType[*Refusal](err)
	return refusal
}
