package operation

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAMeterEndsWorkOnlyWhenItStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []int64
		meter := NewMeter(t.Context(), func(p Progress) { reports = append(reports, p.Done) }, time.Minute)
		defer meter.Close()
		meter.Begin("work", 3)
		for range 3 {
			time.Sleep(50 * time.Second)
			must(t, meter.Add(1))
		}
		must(t, meter.End())
		if fmt.Sprint(reports) != "[0 1 2 2 3]" {
			t.Errorf("it reported %v", reports)
		}
		<-meter.Context.Done()
		if err := meter.Add(0); err == nil || !strings.Contains(err.Error(), "for 1m0s") {
			t.Errorf("got %v", err)
		}
	})
}
