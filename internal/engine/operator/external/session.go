package external

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
)

// session is one partition's dealings with its sink. It is lent to the goroutine of each call, and
// the task's goroutine reads it only between calls.
type session struct {
	spec   *spec
	topics task.SinkTopics
	input  record.TopicPartition
	// partition has its topic id once the session has been opened.
	partition Partition
	// end is where the topic's partition ended at the last attempt to open.
	end int64

	admission admission

	// writer is nil unless the rest is what the sink holds.
	writer     Writer
	offset     int64
	checkpoint checkpoint
	// lost counts the offsets after the sink's that the topic no longer has.
	lost int64
}

// open fences earlier writers, and learns the sink's position. A topic that is refused leaves the sink untouched.
func (s *session) open(ctx context.Context) error {
	s.close()
	// Kafka comes first, so that an instance which is cut off from it does not keep fencing the true owner.
	log, err := s.topics.Range(ctx, s.input)
	if err != nil {
		return err
	}
	s.partition.TopicID = log.TopicID
	s.end = log.End
	generation, err := s.admission.check(ctx, s.partition)
	if err != nil {
		return err
	}
	writer, position, err := s.spec.sink.Open(ctx, s.partition)
	if err != nil {
		return err
	}
	s.writer = writer
	s.offset = position.Offset
	s.checkpoint, err = decodeCheckpoint(position)
	if err != nil {
		return err
	}
	s.checkpoint.Generation = generation
	if s.offset > log.End { // An earlier owner may have written since the range was read.
		log, err = s.topics.Range(ctx, s.input)
		if err != nil {
			return err
		}
	}
	s.lost = max(log.Start-s.offset, 0)
	return s.checkRange(log)
}

func (s *session) checkRange(log task.LogRange) error {
	switch {
	case s.offset > log.End:
		return fmt.Errorf("sink %q is at offset %d of %s, which ends at %d, so Kafka has lost records that the sink holds: "+
			"restore the sink from a backup that is not past the end, or reset the application",
			s.partition.Name, s.offset, s.input, log.End)
	case s.lost > 0 && !s.spec.skipLost:
		return fmt.Errorf("sink %q is at offset %d of %s, which now starts at %d, so it is older than the step's SinkRetention of %v: "+
			"restore a later backup of it, or reset the application, or give the step SkipLostInput to carry on without those records",
			s.partition.Name, s.offset, s.input, log.Start, s.spec.retention)
	}
	return nil
}

// write stores a batch, which gets its From and its checkpoint here.
func (s *session) write(ctx context.Context, batch Batch, next checkpoint) (err error) {
	if batch.Next.Offset > 0 {
		if err := s.admission.takeOver(ctx, s.partition); err != nil {
			return err
		}
	}
	batch.From = s.offset
	batch.Next.Checkpoint, err = next.encode()
	if err != nil {
		return err
	}
	if err := s.writer.Write(ctx, batch); err != nil {
		return err
	}
	s.offset = batch.Next.Offset
	s.checkpoint = next
	s.lost = 0
	return nil
}

func (s *session) close() {
	if writer := s.writer; writer != nil {
		s.writer = nil
		writer.Close()
	}
}

// ErrNoWriter is the error of a sink whose Open returns neither a writer nor an error.
var ErrNoWriter = errors.New("the sink's Open returned no writer and no error")
