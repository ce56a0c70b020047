package meta

import "time"

const (
	// The gap between reports is a tenth of the time for which they have gone on, up to slowestReports.
	slowestReports = time.Minute
	// freshAfter is the rest after which reports are frequent again. Without it, an
	// instance whose input comes in bursts would report every second for ever.
	freshAfter = time.Hour
)

// ReportSchedule keeps a member's reports few, as every start reads them all until the meta
// topic is compacted. The zero value is ready.
type ReportSchedule struct {
	busy                      bool
	began, busyAt, reportedAt time.Time
}

// Due takes a sample of whether there is anything to report, and says whether to do so now.
func (s *ReportSchedule) Due(now time.Time, busy bool) bool {
	// What ends before the next sample is not worth a record.
	lasting := busy && s.busy
	s.busy = busy
	if !lasting {
		return false
	}
	if now.Sub(s.busyAt) > freshAfter {
		s.began = now
	}
	s.busyAt = now
	if now.Sub(s.reportedAt) < min(now.Sub(s.began)/10, slowestReports) {
		return false
	}
	s.reportedAt = now
	return true
}
