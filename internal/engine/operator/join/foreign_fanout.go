package join

import (
	"bytes"
	"fmt"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// subscribers tells the left rows of a foreign-key join that their right row has changed.
//
// The answers that do not fit a batch follow in later commits. Their place is a row beside the
// subscriptions, which is committed with each batch. The task takes no input until the last has left,
// so the subscriptions stay as they are, and the right row need not be copied: it is read again.
//
// The first release ignores such a row. So no fan-out is split while the group has one of its
// instances. If one inherits a row all the same, a later owner finishes it with the right row of that day.
type subscribers struct {
	step    *task.Step
	rows    *bytestore.Store
	batches *task.Batches
	// oldest is at or before the time of each unfinished fan-out.
	oldest *task.Int64State
	// load reads the right row that answer then sends.
	load   func(foreignKey []byte) error
	answer answerFunc
	// prefix starts the keys of one foreign key's subscriptions.
	prefix []byte
}

type answerFunc func(o fanOut, leftKey []byte, partition int32) error

func openSubscribers(s *task.Step, rows *bytestore.Store, load func(foreignKey []byte) error, answer answerFunc) (*subscribers, error) {
	u := &subscribers{step: s, rows: rows, load: load, answer: answer, oldest: s.LocalInt64(0)}
	u.batches = s.FanOut(u.resume, u.oldest.Get)
	for o, err := range u.unfinished {
		if err != nil {
			return nil, err
		}
		u.oldest.Set(o.time)
		u.batches.Resume()
		return u, nil
	}
	u.oldest.Set(never)
	return u, nil
}

// announce starts a fan-out, whose right row answer already has.
func (u *subscribers) announce(o fanOut) error {
	if u.batches.Behind() { // One record, or one flush, has changed several rows.
		return u.save(o)
	}
	return u.batches.Run(func() error {
		left, err := u.send(o, u.answer)
		if err != nil || !u.batches.Cut() {
			return err
		}
		return u.save(left)
	})
}

func (u *subscribers) save(o fanOut) error {
	u.oldest.Set(min(u.oldest.Get(), o.time))
	return u.rows.Put(o.rowKey(), o.rowValue(), o.time)
}

// resume sends a batch of the unfinished fan-outs.
func (u *subscribers) resume() error {
	for o, err := range u.unfinished {
		if err != nil {
			return err
		}
		u.oldest.Set(o.time)
		if !u.take() {
			return nil
		}
		if err := u.load(o.foreignKey); err != nil {
			return err
		}
		left, err := u.send(o, u.answerHeld)
		if err != nil {
			return err
		}
		if u.batches.Cut() {
			return u.save(left)
		}
		if err := u.rows.Delete(o.rowKey(), o.time); err != nil {
			return err
		}
	}
	u.oldest.Set(never)
	return nil
}

// answerHeld is answer for a change whose record has passed, so a failure can skip only the one answer.
func (u *subscribers) answerHeld(o fanOut, leftKey []byte, partition int32) error {
	return u.step.Release(func() error { return u.answer(o, leftKey, partition) }, func() record.Raw {
		return record.Raw{Key: leftKey, Time: o.time, Headers: o.headers}
	})
}

// send answers subscribers until the batch is cut, and then returns what is left.
func (u *subscribers) send(o fanOut, answer answerFunc) (left fanOut, err error) {
	u.prefix = appendSized(u.prefix[:0], o.foreignKey)
	span := bytestore.PrefixSpan(u.prefix)
	span.From = append(span.From, o.next...)
	for row, err := range u.rows.Scan(span) {
		if err != nil {
			return o, err
		}
		leftKey := row.Key[len(u.prefix):]
		if !u.take() {
			o.next = bytes.Clone(leftKey)
			break
		}
		partition, err := parseSubscription(row.Value)
		if err != nil {
			return o, u.unreadable(err)
		}
		if err := answer(o, leftKey, partition); err != nil {
			return o, err
		}
		u.step.MarkActive()
	}
	return o, nil
}

func (u *subscribers) take() bool { return u.step.SharesGroupWithVersion1() || u.batches.Take() }

// unfinished yields the saved fan-outs, oldest first.
func (u *subscribers) unfinished(yield func(fanOut, error) bool) {
	span := bytestore.PrefixSpan([]byte(fanOutPrefix))
	span.From = appendTime(span.From, u.oldest.Get()) // Past the tombstones of those that have finished.
	for row, err := range u.rows.Scan(span) {
		var o fanOut
		if err == nil {
			o, err = parseFanOut(row.Key, row.Value)
			err = u.unreadable(err)
		}
		if !yield(o, err) {
			return
		}
	}
}

func (u *subscribers) unreadable(err error) error {
	if err == nil {
		return nil
	}
	return fatal.Mark(fmt.Errorf("store %q: %w", u.rows.Name, err))
}
