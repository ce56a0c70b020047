package members_test

import (
	"testing"

	"github.com/millrace/millrace/internal/engine/operator/members"
)

// A member must move to the same task as its result, whose key is all that is hashed.
func TestTheRecordKeyIsFoundInAMembersKey(t *testing.T) {
	const header = "\x01\x00\x00\x00\x00\x00\x0f\x42\x40"
	recordKey := members.Kind("test").RecordKey
	for key, want := range map[string]string{header + "\x04pageiann": "page", header + "\x00c": ""} {
		if got := recordKey([]byte(key)); got == nil || string(got) != want {
			t.Errorf("the record key of %q is %q, want %q", key, got, want)
		}
	}
	for _, cut := range []string{"", header[:5], header, header + "\x04pa"} {
		if got := recordKey([]byte(cut)); got != nil {
			t.Errorf("%q is cut short, yet has the record key %q", cut, got)
		}
	}
}
