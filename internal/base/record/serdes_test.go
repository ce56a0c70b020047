package record

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/serde"
)

func TestAConversionHasItsInnerSerdesFamilyButNotItsOneSpelling(t *testing.T) {
	lower := func(text string) (string, error) { return strings.ToLower(text), nil }
	folded := serde.Convert(serde.Convert(serde.String(), lower, lower), lower, lower)
	if got := Unconverted(folded); got != serde.String() {
		t.Errorf("its bytes are those of a %T", got)
	}
	if HasOneSpelling(folded) || HasOneSpelling(serde.JSON[int]()) || HasOneSpelling(serde.UUID()) || !HasOneSpelling(serde.Int64()) {
		t.Error("of these, only the integer has one spelling")
	}
}
