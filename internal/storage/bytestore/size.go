package bytestore

// Size is how much one store holds: bytes if it is on disk, or else rows.
type Size struct{ DiskBytes, MemoryRows int64 }

// Size measures the store's committed rows. On disk, it counts those that have
// been flushed to files.
func (s *Store) Size() Size {
	// The assertions keep the B-tree's and Pebble's types out of Store; see backends.go.
	if s.memory != nil {
		return Size{MemoryRows: int64(s.memory.(interface{ Len() int }).Len())}
	}
	return Size{DiskBytes: s.state.disk.(interface{ storeSize(id uint16) int64 }).storeSize(s.id)}
}

func (d *disk) storeSize(id uint16) int64 {
	if d.err() != nil {
		return 0
	}
	// An estimate that fails is no reason to stop: the next read or write will tell.
	size, _ := d.db.EstimateDiskUsage(diskKey(nil, id, nil), diskKey(nil, id+1, nil))
	return int64(size)
}
