package task

import (
	"testing"

	"github.com/millrace/millrace/internal/base/offsetmeta"
)

// The metadata in this file is as it is stored, and must stay readable.

func TestAStoredCountOfMutedLettersIsCarriedOn(t *testing.T) {
	// The time is 1000, and #muted-letters is 3 and 4.
	const (
		three = "AgAAAAAAAAPoAAAAAQAAAA4jbXV0ZWQtbGV0dGVycwAAAAAAAAAD"
		four  = "AgAAAAAAAAPoAAAAAQAAAA4jbXV0ZWQtbGV0dGVycwAAAAAAAAAE"
	)
	task := &Task{numbers: newNumberSet()}
	task.numbers.loaded.Merge(three)
	task.muted.Store(true)
	task.keepMutedLetters()
	if got := offsetmeta.Encode(1000, task.numbers.values()); got != three {
		t.Errorf("with no new letter, the task commits %v", task.numbers.values())
	}
	task.countMutedLetter()
	if got := offsetmeta.Encode(1000, task.numbers.values()); got != four {
		t.Errorf("with a new letter, the task commits %v", task.numbers.values())
	}
}

func TestTheStoredNumbersOfNamesakesAreRead(t *testing.T) {
	// count/x:time is 59, and join/x:time and x:time are 61.
	const stored = "AgAAAAAAAAAAAAAAAwAAAAxjb3VudC94OnRpbWUAAAAAAAAAOwAAAAtqb2luL3g6dGltZQAAAAAAAAA9AAAABng6dGltZQAAAAAAAAA9"
	deploy(stored, "join", "count").wantTimes(t, map[string]int64{"join": 61, "count": 59})
}
