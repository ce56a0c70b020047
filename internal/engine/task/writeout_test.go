package task

import "testing"

// The metadata is as it is stored, and must stay readable.
func TestTheStoredEndOfAWriteOutIsRead(t *testing.T) {
	for metadata, want := range map[string]bool{
		"": false,
		"AgAAAAAAAAAKAAAAAQAAAAojd3JpdGUtb3V0AAGAAAAAAAc=": false, // Seven rows of the second table.
		"AgAAAAAAAAAKAAAAAQAAAAojd3JpdGUtb3V0f/////////8=": true,
	} {
		if got := WrittenOut(metadata); got != want {
			t.Errorf("WrittenOut(%q) is %v", metadata, got)
		}
	}
}
