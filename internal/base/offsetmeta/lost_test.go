package offsetmeta

import "testing"

// The metadata is as it is stored, and must stay readable.
func TestTheStoredMarkOfATruncatedChangelogIsRead(t *testing.T) {
	_, numbers := Decode("AgAAAAAAAAPoAAAAAQAAABdAX3dFQUFBQUFBQUFBQUFBQUFBQUFBQUAAAAAAAAAA")
	if got := numbers.Value(ChangelogEntry("cluster", "counts", [16]byte{0xff, 1})); got != LostEnd {
		t.Errorf("the changelog's end is %d, want %d", got, int64(LostEnd))
	}
}
