package ratelimit

import (
	"testing"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/control/meta"
)

func TestACommandsLimitOverridesTheProcesssOwn(t *testing.T) {
	l := New(100, 200, zap.NewNop())
	want := func(when string, input, restore int) {
		t.Helper()
		if p := l.Progress(); p.Input.Limit != input || p.Restore.Limit != restore {
			t.Errorf("%s: the limits are %d and %d; want %d and %d", when, p.Input.Limit, p.Restore.Limit, input, restore)
		}
	}
	want("before the start", 100, 200)
	l.Restart(&meta.Control{InputLimit: new(0)})
	want("with a command's zero, which is no limit", 0, 200)
	l.SetInputRate(50)
	l.SetRestoreRate(60)
	want("with new limits of its own", 0, 60)
	l.SetControl(&meta.Control{})
	want("once the command's is lifted", 50, 60)
}

func TestProgressSumsTheTasksOfTheCurrentInstance(t *testing.T) {
	a, b := taskid.ID{Subtopology: "a"}, taskid.ID{Subtopology: "b"}
	l := New(0, 0, zap.NewNop())
	l.Restart(&meta.Control{})
	l.NoteInputLag(a, 3)
	l.NoteInputLag(b, 4)
	l.NoteRestore(meta.RestoreProgress{Task: a, Left: 10})
	l.NoteRestore(meta.RestoreProgress{Task: b, Left: 20})
	l.EndRestore(a)
	l.Input.Count(5)
	if p := l.Progress(); p.Input.Left != 7 || p.Input.Done != 5 || p.Restore.Left != 20 || len(p.Tasks) != 1 {
		t.Errorf("the progress is %+v", p)
	}
	l.Restart(&meta.Control{})
	if p := l.Progress(); p.Input.Left != 0 || p.Input.Done != 5 || len(p.Tasks) != 0 {
		t.Errorf("in the next instance the progress is %+v", p)
	}
}
