package typedstore

// DeletableBefore returns the place before which the store's rows may be removed, and with them
// whatever another store keeps for those windows.
func (s *AnyWindows) DeletableBefore() int64 { return s.sweepTo() }
