package txn

import "time"

// timeRoundTrip makes a commit's last request. One that fails does not count, as it may never have left the process.
func (w *Writer) timeRoundTrip(request func() error) error {
	began := time.Now()
	if err := request(); err != nil {
		return err
	}
	w.noteRoundTrip(began)
	return nil
}

// noteRoundTrip takes the start of a commit's last request, which has just ended.
func (w *Writer) noteRoundTrip(began time.Time) {
	if took := time.Since(began); w.roundTrip == 0 || took < w.roundTrip {
		w.roundTrip = took
	}
}

// RoundTrip returns the least time that ending a commit of records has taken, or zero before the first.
// Longer times may only show that the process had to wait for a processor.
func (w *Writer) RoundTrip() time.Duration { return w.roundTrip }

const (
	smallestUsefulChunk = 1 << 20
	chunkPerMillisecond = 1 << 20
	chunkPerPartition   = 64 << 10
)

// chunkBytes returns how much to give the client at a time. The client holds that several times over, so it gets
// only what spreads the wait for each chunk, and makes fair batches when the records go to many partitions.
func (w *Writer) chunkBytes() int {
	useful := max(smallestUsefulChunk, w.roundTrip.Milliseconds()*chunkPerMillisecond, (int64(w.widest)+1)*chunkPerPartition)
	return int(min(useful, int64(w.config.ChunkBytes)))
}
