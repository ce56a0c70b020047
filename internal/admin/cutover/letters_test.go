package cutover

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/engine/orders"
)

func TestAStoredCountOfMutedLettersIsARefusal(t *testing.T) {
	// The metadata is as it is stored, and must stay readable: #muted-letters is 3.
	const stored = "AgAAAAAAAAPoAAAAAQAAAA4jbXV0ZWQtbGV0dGVycwAAAAAAAAAD"
	err := checkMutedLetters("green", Look{New: []orders.Partition{{}, {Metadata: stored}}})
	if err == nil || !strings.Contains(err.Error(), "at least 3 record(s)") {
		t.Errorf("got %v", err)
	}
}
