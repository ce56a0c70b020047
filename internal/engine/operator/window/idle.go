package window

import "github.com/millrace/millrace/internal/storage/typedstore"

// closeIdle moves the clock just far enough to close every window that an idle timeout may.
//
// A pause in the traffic must not end a day at noon, so a calendar window also has to be over
// on the wall clock. Until it is, the timeout stays pending, and those downstream wait for it.
func (f *finals) closeIdle() error {
	last := int64(never)
	byCalendar := f.kind == Calendar && !f.clock.Closing()
	if byCalendar {
		last = f.firstOpen(f.step.Wall()) - 1
	}
	if f.first.Get() <= last {
		if err := f.closeThrough(last); err != nil {
			return err
		}
	}
	if byCalendar && f.pending.Get() > 0 {
		f.clock.KeepIdlePending()
	}
	return nil
}

// closeThrough closes the stored windows up to a place.
func (f *finals) closeThrough(last int64) error {
	layout := f.store.Layout()
	for row, err := range f.store.Scan(typedstore.Period{First: f.first.Get(), Last: last, Reverse: true}) {
		if err != nil {
			return err
		}
		f.clock.Jump(f.closingTime(layout.Place(layout.Bounds(row.Key))))
		break
	}
	return f.release(nil)
}
