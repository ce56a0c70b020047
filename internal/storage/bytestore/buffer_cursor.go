package bytestore

// scan reads a span from Pebble, once that has all that the buffer holds.
func (b *writeBuffer) scan(store uint16, span Span) (rowCursor, error) {
	if b.table.rows > 0 {
		if err := b.spill(); err != nil {
			return nil, err
		}
	}
	return b.disk.scan(store, span)
}
