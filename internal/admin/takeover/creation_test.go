package takeover_test

import (
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
)

func TestATakeoverIsNotPlannedIfItsTopicsCannotBeMade(t *testing.T) {
	l := newLegacy(t)
	_, err := l.plan(t.Context(), l.topology(), nil, streams.ReplicationFactor(9))
	apptest.WantError(t, err, l.ID+"-counts-changelog", "nothing has been deleted", "ReplicationFactor")
	apptest.Equal(t, l.Topics().Has(l.ID+"-meta"), false)
}
