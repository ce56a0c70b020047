package spelling

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/base/fatal"
)

// see feeds a watch as a serde does. The texts are pairs of a key and our own bytes for it.
func see(texts ...string) error {
	w := NewWatch()
	for i := 0; i < len(texts); i += 2 {
		if w.IsPlainJSON([]byte(texts[i])) {
			continue
		}
		if err := w.NoteJSON("t", []byte(texts[i]), []byte(texts[i+1])); err != nil {
			return err
		}
	}
	return nil
}

func TestTwoHabitsConflictInEitherOrder(t *testing.T) {
	for want, c := range map[string][4]string{
		"after a colon": {`{"id":1}`, `{"id":1}`, `{"id": 2}`, `{"id":2}`},
		"after a comma": {`[1,2]`, `[1,2]`, `[3, 4]`, `[3,4]`},
		"around it":     {`1`, `1`, "2\n", `2`},
		`members ["x"]`: {`{"id":1}`, `{"id":1}`, `{"id":2,"x":3}`, `{"id":2}`},
		`"b" before`:    {`{"a":1,"b":2}`, `{"a":1,"b":2}`, `{"b":3,"a":4}`, `{"a":4,"b":3}`},
		"escapes":       {`"é"`, `"é"`, `"\u00e5"`, `"å"`},
		"other bytes":   {`{"id":1,"via":"web"}`, `{"id":1}`, `{"id":1,"via":"app"}`, `{"id":1}`},
	} {
		for _, err := range []error{see(c[:]...), see(c[2], c[3], c[0], c[1])} {
			if !fatal.Is(err) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), Remedy) {
				t.Errorf("%s and %s: got %v, want a fatal error with %q", c[0], c[2], err, want)
			}
		}
	}
}

func TestOneProducersKeysNeverConflict(t *testing.T) {
	for name, texts := range map[string][]string{
		"Python":                    {`{"id": "a"}`, `{"id":"a"}`, `{"id": "\u00e5"}`, `{"id":"å"}`, `{"id": "b:c, d"}`, `{"id":"b:c, d"}`},
		"escapes in some":           {`"a"`, `"a"`, `"\u00e5"`, `"å"`, `"\u003c"`, `"<"`},
		"escapes of its own":        {`"å"`, `"å"`, `"\u2028"`, "\"\u2028\""},
		"lists of any size":         {`[1]`, `[1]`, `[1, 2]`, `[1,2]`},
		"nulls that we omit":        {`{"a":1,"b":null}`, `{"a":1}`, `{"a":1,"b":2}`, `{"a":1,"b":2}`},
		"nulls that it omits":       {`{"a":1}`, `{"a":1,"b":null}`, `{"a":1,"b":2}`, `{"a":1,"b":2}`},
		"Jackson's emoji":           {`"å"`, `"å"`, `"\uD83D\uDE00"`, `"😀"`, `"\u0085"`, "\"\u0085\""},
		"tight inner lists":         {`{"a":[1,2], "b":1}`, `{"a":[1,2],"b":1}`, `{"a":[1], "b":1}`, `{"a":[1],"b":1}`},
		"an extra that may be 0":    {`{"id":1,"shard":0}`, `{"id":1}`, `{"id":2,"shard":1}`, `{"id":2}`},
		"an extra that may be null": {`{"id":1,"r":"eu"}`, `{"id":1}`, `{"id":2,"r":null}`, `{"id":2}`},
		"names in another case":     {`{"ID":0}`, `{"id":0}`, `{"ID":1}`, `{"id":1}`},
		"zero as a fraction":        {`{"x":0.0}`, `{"x":0}`, `{"x":1.5}`, `{"x":1.5}`},
		"a steady extra":            {`{"id":1,"r":"eu"}`, `{"id":1}`, `{"id":2,"r":"us"}`, `{"id":2}`, `{"id":1,"r":"eu"}`, `{"id":1}`},
	} {
		if err := see(texts...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyOurOwnLayoutIsSparedTheCheck(t *testing.T) {
	w := NewWatch()
	if err := w.NoteJSON("t", []byte(`{"id":1,"s":"a"}`), []byte(`{"id":1,"s":"a"}`)); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]bool{`{"id":-20,"s":"b: \""}`: true, `{"id": 1,"s":"a"}`: false, `{"ID":1,"s":"a"}`: false} {
		if got := w.IsPlainJSON([]byte(key)); got != want {
			t.Errorf("IsPlainJSON(%s) = %v", key, got)
		}
	}
}
