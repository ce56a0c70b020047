package outbox

import "testing"

// The name is stored: under another, a relay would neither find its position nor fence an older release's.
func TestThePositionTopicKeepsItsName(t *testing.T) {
	if got := PositionTopic("orders"); got != "orders-outbox-position" {
		t.Errorf("got %q", got)
	}
}
