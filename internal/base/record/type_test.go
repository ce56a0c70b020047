package record

import (
	"testing"

	"github.com/millrace/millrace/serde"
)

func TestAStringSerdeNeverGivesNullAndCanBeReplaced(t *testing.T) {
	erased := TypeOf[string]().Serde(serde.String())
	if data, err := erased.Encode(&serde.Context{}, nil, new("")); data == nil || len(data) > 0 || err != nil {
		t.Errorf("an empty string is %#v: %v", data, err)
	}
	if !erased.Use(serde.JSON[string]()) {
		t.Fatal("another serde of strings is refused")
	}
	data, _ := erased.Encode(&serde.Context{}, nil, new("a"))
	var back string
	if err := erased.Decode(&serde.Context{}, data, &back); string(data) != `"a"` || back != "a" || err != nil {
		t.Errorf("as JSON it is %s, and comes back as %q: %v", data, back, err)
	}
}
