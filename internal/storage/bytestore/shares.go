package bytestore

import "sync"

// writeShares divides the memory for rows that are not yet in files among an engine's open
// databases. It is safe for concurrent use.
//
// Pebble fixes the size of a memtable when it opens, so a database that opened among few keeps large ones
// when a failover brings more. The newcomers then get smaller ones, and all write buffers share what is left.
type writeShares struct {
	total int

	mu        sync.Mutex
	databases int
	// reserved is the memory of their memtables.
	reserved int
	// fixedRoom is how much more of their fixed memory the block cache can be charged with.
	fixedRoom int
}

const (
	// memtablesHeld is how many full memtables a database has before its writes wait.
	memtablesHeld = 2
	// smallestWriteBuffer is the least to which one shrinks.
	smallestWriteBuffer = 256 << 10
	// databaseBytes is what Pebble holds for an open database, even an empty one, and does not charge to
	// the block cache: its commit queue, and the writers of its manifest and of its unused write-ahead log.
	databaseBytes = 200 << 10
	// fixedShare is the part of the block cache that this may take. Hundreds of databases would otherwise leave no room for blocks.
	fixedShare = 5
)

// join adds a database, and returns the shape that it can have.
func (w *writeShares) join(wanted shape) shape {
	w.mu.Lock()
	defer w.mu.Unlock()
	fair := w.databases * memtablesHeld * wanted.memtable
	if w.reserved > fair {
		// Each newcomer gives up the same part, so the last does no worse than the first.
		room := w.total - w.total/8 // The write buffers keep some.
		part := float64(max(room-w.reserved, 0)) / float64(max(room-fair, 1))
		wanted.memtable = max(int(part*float64(wanted.memtable)), smallestMemtable)
	}
	wanted.fixed = min(databaseBytes, w.fixedRoom)
	w.fixedRoom -= wanted.fixed
	w.databases++
	w.reserved += memtablesHeld * wanted.memtable
	return wanted
}

// leave takes a shape that join has returned.
func (w *writeShares) leave(s shape) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fixedRoom += s.fixed
	w.databases--
	w.reserved -= memtablesHeld * s.memtable
}

// writeBuffer returns what the write buffer of an open database may hold now.
func (w *writeShares) writeBuffer(s shape) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return min(s.writeBuffer, max((w.total-w.reserved)/w.databases, smallestWriteBuffer))
}
