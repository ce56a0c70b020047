package worker

import (
	"testing"
	"time"
)

func TestOnlyDistantBrokersOrChangedRowsMakeALargeCommitUseful(t *testing.T) {
	const large = 16 << 20
	var near, far commitLatency
	for _, took := range []time.Duration{300, 1, 80} {
		near.observe(took * time.Millisecond)
		far.observe((took + 10) * time.Millisecond)
	}
	if load := near.usefulLoad(large, 0); load != smallestUsefulLoad {
		t.Errorf("with near brokers and only output, %d bytes are useful", load)
	}
	if load := near.usefulLoad(large, large/4); load != large {
		t.Errorf("with a quarter in changed rows, %d bytes are useful", load)
	}
	if load := far.usefulLoad(large, 0); load != large {
		t.Errorf("with distant brokers, %d bytes are useful", load)
	}
}
