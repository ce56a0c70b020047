package typedstore

// NextVersion returns the time of a key's first version after a time, which may be a deletion.
func (s *AnyVersioned) NextVersion(key any, after int64) (time int64, found bool, err error) {
	latest, found, err := s.latest(key)
	if err != nil || !found || latest.Time <= after {
		return 0, false, err
	}
	for row, err := range s.bytes.Scan(historySpan(s.keyBuf[1:], after+1, latest.Time, false)) {
		return row.Time, err == nil, err
	}
	return latest.Time, true, nil
}
