package record

const (
	smallestChunk = 1 << 10
	largestChunk  = 64 << 10
)

// Arena copies small slices into shared chunks, to save an allocation each.
// Chunks are never reused, so a copy stays valid for as long as it is held.
type Arena struct{ chunk []byte }

// Copy returns a copy of data. Nil stays nil, and empty stays empty.
func (a *Arena) Copy(data []byte) []byte {
	if data == nil {
		return nil
	}
	if len(data) > largestChunk/8 {
		return append(make([]byte, 0, len(data)), data...)
	}
	if a.chunk == nil || len(data) > cap(a.chunk)-len(a.chunk) {
		a.chunk = make([]byte, 0, min(largestChunk, max(smallestChunk, 2*cap(a.chunk), len(data))))
	}
	start := len(a.chunk)
	a.chunk = append(a.chunk, data...)
	return a.chunk[start:len(a.chunk):len(a.chunk)]
}
