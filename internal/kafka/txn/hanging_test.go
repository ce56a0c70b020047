package txn

import "testing"

func TestGroupsAreHashedAsKafkaDoes(t *testing.T) {
	for group, want := range map[string]int32{"hello": 99162322, "Hello World": 862545276, "polygenelubricants": 0, "😀": 1772899} {
		if got := groupHash(group); got != want {
			t.Errorf("group %q has the hash %d, not %d", group, got, want)
		}
	}
}
