package window

import (
	"bytes"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// dropMergedSessions repairs a torn commit, which can leave a session beside the one that it was merged into.
// Its tombstone has been forwarded already, since output is written before changelogs.
func (w *windows) dropMergedSessions() error {
	rows, layout := w.step.Bytes(w.def), w.store.Layout()
	// The index gives each key's sessions by falling end, and then by falling start. So kept is the only one that can cover the next.
	var keptKey []byte
	var kept typedstore.Window
	for row, err := range rows.Scan(layout.WholeIndex(true)) {
		if err != nil {
			return err
		}
		key := layout.RecordKey(row.Key)
		var session typedstore.Window
		session.Start, session.End = layout.Bounds(row.Key)
		switch {
		case session.End < w.openFrom():
		case keptKey == nil || !bytes.Equal(key, keptKey):
			keptKey = append([]byte{}, key...)
			kept = session
		case session.Start >= kept.Start:
			err = deleteSession(rows, layout, key, session)
		case session.End == kept.End:
			err = deleteSession(rows, layout, key, kept)
			kept = session
		default:
			kept = session
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func deleteSession(rows *bytestore.Store, layout typedstore.WindowLayout, key []byte, session typedstore.Window) error {
	return rows.Delete(layout.RowKey(key, session), session.End)
}
