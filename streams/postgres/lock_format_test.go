package postgres

import "testing"

// An owner waits for the one before it by this lock, which may be of another release.
func TestAnAdvisoryLockKeepsItsKey(t *testing.T) {
	if got := lockKey("sink", "positions", "shop", "rows", "id", "3"); got != 6509794327216293992 {
		t.Errorf("a stored format has changed: %d", got)
	}
}
