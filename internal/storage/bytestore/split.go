package bytestore

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// tableSplitter ends the tables of flushes and compactions where a store ends.
//
// Every flush has the manifest, which is the first key. A table that began there would overlap
// all older rows, and its compaction would rewrite them, even in a store whose keys only ascend.
type tableSplitter struct {
	// splitting is off in a small database, where more files and syncs cost more than the rewrites.
	splitting atomic.Bool
}

const smallestSplitDatabase = 8 << 20

func (s *tableSplitter) install(o *pebble.Options) {
	if o.Experimental.SpanPolicyFunc == nil {
		o.Experimental.SpanPolicyFunc = s.span
	}
}

func (s *tableSplitter) noteSize(bytes int64) { s.splitting.Store(bytes >= smallestSplitDatabase) }

func (s *tableSplitter) span(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if s.splitting.Load() && len(start) >= idSize {
		end = diskKey(nil, binary.BigEndian.Uint16(start)+1, nil)
	}
	return pebble.SpanPolicy{}, end, nil
}
