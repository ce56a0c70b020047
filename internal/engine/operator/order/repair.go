package order

import (
	"encoding/binary"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

const indexSize = 8

// dropStrayEntries deletes the entries that a torn commit has left without a summary that uses them.
// Nothing else would ever find them.
func (f *Follower) dropStrayEntries() error {
	for row, err := range f.rows.Scan(bytestore.PrefixSpan([]byte{entryPrefix})) {
		if err != nil {
			return err
		}
		key := followerRecordKey(topology.KeyBefore(row.Key, indexSize))
		if key == nil {
			return f.FormatError()
		}
		index := int64(binary.BigEndian.Uint64(row.Key[len(row.Key)-indexSize:]))
		f.unusedIndex.Set(max(f.unusedIndex.Get(), index+1))
		state, err := f.load(key)
		if err != nil {
			return err
		}
		used, err := f.handler.Uses(state.Summary, index)
		if err == nil && !used {
			err = f.rows.Delete(row.Key, row.Time)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
