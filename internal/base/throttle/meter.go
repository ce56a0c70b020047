package throttle

import (
	"math"
	"time"
)

// Progress is how far some reading has come, in offsets. It is stored in meta topics.
type Progress struct {
	// Limit is in records per second, and zero if there is none.
	Limit     int     `json:"limit"`
	Done      int64   `json:"done"`
	Left      int64   `json:"left"`
	PerSecond float64 `json:"perSecond"`
}

// longestEstimate keeps an estimate inside a time.Duration.
const longestEstimate = 100 * 365 * 24 * time.Hour

// TimeLeft returns how long the rest takes at the recent rate. It is not known while nothing moves.
func (p Progress) TimeLeft() (left time.Duration, known bool) {
	if p.Left <= 0 || p.PerSecond <= 0 {
		return 0, p.Left <= 0
	}
	return time.Duration(math.Ceil(min(float64(p.Left)/p.PerSecond, longestEstimate.Seconds()))) * time.Second, true
}

// memory is how far back a meter looks.
const memory = 10 * time.Second

// Meter measures the recent rate of a count. The zero value is ready.
type Meter struct{ samples []sample }

type sample struct {
	at   time.Time
	done int64
}

// Sample notes the count. Time with nothing to do is left out of the rate.
func (m *Meter) Sample(now time.Time, done, left int64) {
	if left == 0 && len(m.samples) > 0 && m.samples[len(m.samples)-1].done == done {
		m.samples = nil
	}
	m.samples = append(m.samples, sample{now, done})
	for len(m.samples) > 2 && now.Sub(m.samples[0].at) > memory {
		m.samples = m.samples[1:]
	}
}

// PerSecond returns the rate, which is zero before the second sample.
func (m *Meter) PerSecond() float64 {
	if len(m.samples) < 2 {
		return 0
	}
	first, last := m.samples[0], m.samples[len(m.samples)-1]
	return float64(last.done-first.done) / max(last.at.Sub(first.at), time.Millisecond).Seconds()
}
