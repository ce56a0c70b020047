package worker

import (
	"testing"
	"time"
)

const testTimeout = 10 * time.Second

func TestWithoutAQuotaCommitsSoonOutgrowAnyBudget(t *testing.T) {
	var rate commitRate
	now := time.Now()
	for range 25 {
		rate.sealed(now)
		load := rate.limit(now, time.Time{}, testTimeout)
		now = now.Add(20 * time.Millisecond)
		rate.committed(now, load)
	}
	if limit := rate.limit(now, time.Time{}, testTimeout); limit < 32<<20 {
		t.Errorf("after 25 commits the limit is %d bytes", limit)
	}
}

func TestThrottledCommitsSettleAtAPartOfTheirTimeout(t *testing.T) {
	for _, quota := range []float64{500e3, 1e6, 20e6} {
		var rate commitRate
		now := time.Now()
		var took time.Duration
		for range 200 {
			load := rate.limit(now, now, testTimeout)
			took = time.Duration(float64(load) / quota * float64(time.Second))
			now = now.Add(took)
			rate.committed(now, load)
		}
		if took < testTimeout/16 || took > testTimeout/4 {
			t.Errorf("at %v bytes a second, a commit takes %v", quota, took)
		}
	}
}

func TestWorkThatGathersSlowlyKeepsALongInterval(t *testing.T) {
	var rate commitRate
	now := time.Now()
	rate.sealed(now)
	if limit := rate.limit(now.Add(30*time.Second), time.Time{}, testTimeout); limit < 12<<20 {
		t.Errorf("after 30 s the limit is %d bytes", limit)
	}
}
