package window

import "github.com/millrace/millrace/internal/storage/typedstore"

// closeIdle moves the clock just far enough to close every window.
func (f *finals) closeIdle() error {
	layout := f.store.Layout()
	for row, err := range f.store.Scan(typedstore.Period{First: f.first.Get(), Last: never, Reverse: true}) {
		if err != nil {
			return err
		}
		f.clock.Jump(f.closingTime(layout.Place(layout.Bounds(row.Key))))
		break
	}
	return f.release(nil)
}
