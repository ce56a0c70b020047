package rank

import (
	"testing"

	"github.com/millrace/millrace/serde"
)

// A registry holds the schemas of stored rows' keys under the subject that this gives: <topic>-row-key.
func TestStoredRowKeysKeepTheirSubject(t *testing.T) {
	if got := rowKeyContext(serde.Context{Topic: "shop-top-changelog"}); got.Topic != "shop-top-changelog-row" || !got.IsKey {
		t.Errorf("the keys are written in the context %+v", got)
	}
}
