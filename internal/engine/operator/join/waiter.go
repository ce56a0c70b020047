package join

import (
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// noRowInTime is the reason under which a record's wait is counted, if it ends without a row.
const noRowInTime = "no row within the wait"

// waiter is a waiting stream-table join in one task.
//
// A record's verdict is read from the table's history: the first row that holds at any time from the record's own to the end
// of its wait, or none. It is final once every version up to its time has arrived, so the order of arrival cannot change it.
// A key's later records never have earlier verdicts, so each key needs one due time: at or before its oldest record's verdict.
type waiter struct {
	*waitSpec
	step *task.Step
	// find looks a row up. join forwards a record with the row last found, or with none.
	find func(key any, asOf int64) (bool, error)
	join func(r *record.Ref, matched bool) error

	versions   *typedstore.AnyVersioned
	keyCodec   *typedstore.AnyCodec
	valueCodec *typedstore.AnyCodec
	waiting    *waitingRecords
	hints      *seekHints
	dueKeys    *timequeue.Queue
	// The task reads the table up to each record's time, so either clock shows how far the table is complete.
	streamClock, tableClock *task.Clock

	early   *earlyRelease
	givenUp *task.Int64State
	backlog *task.Backlog

	released         record.Ref
	keyBuf, valueBuf []byte
}

// verdict is what the table has for a record so far.
type verdict struct {
	// time is that of the row, or the record's if the row is older. With no row, it is just past the wait.
	time    int64
	matched bool
}

// start runs once both the join's step and listener, which gets the table's changes, are there.
func (w *waiter) start(listener *task.Step) (err error) {
	s := w.step
	w.versions = w.table.versions(s)
	w.keyCodec = typedstore.NewAnyCodec(w.keys.Type, w.keys.Serde, task.StoreContext(s, w.records, true))
	w.valueCodec = typedstore.NewAnyCodec(w.values.Type, w.values.Serde, task.StoreContext(s, w.records, false))
	w.released = record.Ref{Key: w.keys.Type.New(), Value: w.values.Type.New()}
	w.waiting = openWaitingRecords(s, w.records)
	w.hints = newSeekHints(s)
	w.dueKeys, err = timequeue.Open(s, w.due)
	if err != nil {
		return err
	}
	w.streamClock = s.Clock(s.Node.Name)
	w.tableClock = listener.Clock(tableClock(s.Node))
	w.givenUp = s.Dropped(noRowInTime)
	w.backlog = s.Backlog(w.streamClock, w.releaseDue, w.oldest)
	w.early = openEarlyRelease(s, w.streamClock, w.backlog)
	w.tableClock.OnAdvance(w.backlog.Release)
	w.streamClock.OnIdle(w.idle, func() error {
		if w.streamClock.Seen() == record.NoTime {
			return nil
		}
		return w.early.begin(w.streamClock.Seen() + w.wait + 1)
	})
	w.versions.KeepHistory(w.oldest)
	s.HoldWatermark(func() (int64, bool) { return w.oldest(), w.oldest() != never })
	w.table.receive(listener, w.rowChanged)
	if err := w.waiting.recount(w.restoreDue); err != nil {
		return err
	}
	if first, _ := w.dueKeys.Earliest(); first <= w.completeThrough() {
		w.backlog.Resume()
	}
	return nil
}

// restoreDue sees that a key is due by the end of its oldest record's wait. It may not be if the wait
// has been shortened, or if under at-least-once one changelog has kept more than the other.
func (w *waiter) restoreDue(key []byte, oldest int64) error {
	due, found, err := timequeue.Committed(w.step.Bytes(w.due), key)
	if err != nil || found && due <= oldest+w.wait+1 {
		return err
	}
	return w.dueKeys.Set(string(key), oldest)
}

// oldest returns a lower bound of the waiting records' times, or [never].
func (w *waiter) oldest() int64 {
	due, found := w.dueKeys.Earliest()
	if !found {
		return never
	}
	return w.oldestDueAt(due)
}

func (w *waiter) oldestDueAt(due int64) int64 { return max(due-w.wait-1, 0) }

// completeThrough returns the time up to which verdicts are final.
func (w *waiter) completeThrough() int64 {
	return max(max(w.streamClock.Now(), w.tableClock.Now(), -1)-w.grace, w.early.pending.Get())
}

// judge looks for a record's row.
func (w *waiter) judge(r *record.Ref) (verdict, error) {
	for at := r.Time; ; {
		matched, err := w.find(r.Key, at)
		if err != nil || matched {
			return verdict{time: at, matched: matched}, err
		}
		next, found, err := w.versions.NextVersion(r.Key, at)
		if !found || next > r.Time+w.wait {
			return verdict{time: r.Time + w.wait + 1}, err
		}
		at = next
	}
}

// final reports whether no version can change a verdict. With no grace, a record comes only after all older versions.
func (w *waiter) final(r *record.Ref, v verdict, through int64) bool {
	return v.time <= through || w.grace == 0 && v.time == r.Time
}

func (w *waiter) forward(r *record.Ref, v verdict) error {
	if !v.matched {
		w.givenUp.Add(1)
	}
	if !v.matched && w.kind == Inner {
		return nil
	}
	return w.join(r, v.matched)
}

// receive takes a record of the stream, which has a key and a value.
func (w *waiter) receive(r *record.Ref) error {
	w.streamClock.Observe(r.Time)
	v, err := w.judge(r)
	if err != nil {
		return err
	}
	due, keyWaits, err := w.dueOf(r.Key)
	switch {
	case err != nil:
		return err
	case !keyWaits && w.final(r, v, w.completeThrough()):
		err = w.forward(r, v)
	case keyWaits:
		err = w.hold(r, min(due, v.time), false)
	default:
		err = w.hold(r, v.time, true)
	}
	if err != nil {
		return err
	}
	return w.backlog.Release()
}

// dueOf returns a key's due time, if it has waiting records.
func (w *waiter) dueOf(key any) (due int64, waits bool, err error) {
	if w.oldest() == never {
		return 0, false, nil
	}
	if err := w.encodeKey(key); err != nil {
		return 0, false, err
	}
	return w.dueKeys.Get(string(w.keyBuf))
}

func (w *waiter) encodeKey(key any) (err error) {
	w.keyBuf, err = w.keyCodec.Encode(w.keyBuf[:0], key)
	if err != nil {
		return fmt.Errorf("store %q: encode a key: %w", w.records.Name, err)
	}
	return nil
}

// hold stores a record. Alone says that no other of its key waits.
func (w *waiter) hold(r *record.Ref, due int64, alone bool) (err error) {
	if err := w.encodeKey(r.Key); err != nil {
		return err
	}
	w.valueBuf, err = w.valueCodec.Encode(w.valueBuf[:0], r.Value)
	if err != nil {
		return fmt.Errorf("store %q: encode a value: %w", w.records.Name, err)
	}
	if err := w.waiting.add(record.Raw{Key: w.keyBuf, Value: w.valueBuf, Time: r.Time, Headers: r.Headers}); err != nil {
		return err
	}
	key := string(w.keyBuf)
	if alone || r.Time < w.hints.get(key) {
		w.hints.set(key, r.Time)
	}
	return w.dueKeys.Set(key, due)
}

// rowChanged takes a version that the table has just stored.
func (w *waiter) rowChanged(key any, time int64, deleted bool) error {
	w.step.MarkActive()
	w.tableClock.Observe(time)
	if !deleted {
		due, keyWaits, err := w.dueOf(key)
		if err == nil && keyWaits && time < due {
			err = w.dueKeys.Set(string(w.keyBuf), time)
		}
		if err != nil {
			return err
		}
	}
	return w.backlog.Release()
}

func (w *waiter) releaseDue() error {
	w.step.MarkActive()
	err := w.dueKeys.Drain(w.completeThrough(), w.backlog.Batches, w.releaseKey)
	w.early.afterBatch()
	return err
}

// releaseKey forwards the records of a key whose verdicts are final at its due time, and gives the key its next.
func (w *waiter) releaseKey(key string, due int64) error {
	first := true
	for row, err := range w.waiting.from([]byte(key), max(w.oldestDueAt(due), w.hints.get(key))) {
		if err != nil {
			return err
		}
		raw, err := w.waiting.parse(row)
		if err != nil {
			return err
		}
		w.hints.set(key, raw.Time)
		if !first && !w.backlog.Take() { // The key's turn has paid for its first record.
			return w.dueKeys.Set(key, due)
		}
		first = false
		nextDue, err := w.release(raw, due)
		if err != nil {
			return err
		}
		if nextDue != never {
			return w.dueKeys.Set(key, nextDue)
		}
		if err := w.waiting.remove(row); err != nil {
			return err
		}
	}
	return nil
}

// release returns the time of a record's verdict if that is not final, and [never] if the record has been forwarded or skipped.
func (w *waiter) release(raw record.Raw, through int64) (nextDue int64, err error) {
	nextDue = never
	err = w.step.Release(func() error {
		r, err := w.decode(raw)
		if err != nil {
			return err
		}
		v, err := w.judge(r)
		switch {
		case err != nil:
			return err
		case w.final(r, v, through):
			return w.forward(r, v)
		}
		nextDue = v.time
		return nil
	}, func() record.Raw { return raw })
	if err == nil {
		w.step.MarkActive()
	}
	return nextDue, err
}

func (w *waiter) decode(raw record.Raw) (*record.Ref, error) {
	r := &w.released
	r.Time = raw.Time
	r.Headers = raw.Headers
	err := w.keyCodec.DecodeStored(raw.Key, r.Key)
	if err == nil {
		err = w.valueCodec.DecodeStored(raw.Value, r.Value)
	}
	if err != nil {
		return nil, fmt.Errorf("store %q: decode a held record: %w", w.records.Name, err)
	}
	return r, nil
}
