package worker

import (
	"testing"
	"time"
)

func TestOnlyDistantBrokersOrChangedRowsMakeALargeCommitUseful(t *testing.T) {
	const budget = 12 << 20
	if load := usefulLoad(budget, 0, time.Millisecond); load != smallestUsefulLoad {
		t.Errorf("with near brokers and only output, %d bytes are useful", load)
	}
	if load := usefulLoad(budget, budget/8, time.Millisecond); load != budget {
		t.Errorf("with an eighth in changed rows, %d bytes are useful", load)
	}
	if load := usefulLoad(budget, 0, 10*time.Millisecond); load != budget {
		t.Errorf("with distant brokers, %d bytes are useful", load)
	}
}
