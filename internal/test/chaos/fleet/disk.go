package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
)

func (m *Member) tasksDir() string { return filepath.Join(m.StateDir, m.App, "tasks") }

// taskFiles lists the files of all the member's tasks that match a pattern.
func (m *Member) taskFiles(pattern string) []string {
	files, _ := filepath.Glob(filepath.Join(m.tasksDir(), "*", pattern))
	return files
}

// removeAtOnce takes a directory away even while it is being written.
func removeAtOnce(dir string) error {
	return errors.Join(os.Rename(dir, dir+".deleted"), os.RemoveAll(dir+".deleted"))
}

// noticed reports whether the victim soon rebuilds more than it had.
func (f *Fault) noticed(ctx context.Context, rebuilds int) bool {
	return Within(ctx, effectWait, func() bool { return f.Victim.rebuilds() > rebuilds })
}

// deleteState removes the tasks' files under the running victim, or between two
// of its lives. Then it may lose its identity too.
func (f *Fault) deleteState(ctx context.Context) (string, error) {
	m := f.Victim
	if !Within(ctx, catchWait, func() bool { return len(m.taskFiles("MANIFEST-*")) > 0 }) {
		return "", nil
	}
	if f.OneIn(3) {
		rebuilds := m.rebuilds()
		if err := removeAtOnce(m.tasksDir()); err != nil || !f.noticed(ctx, rebuilds) {
			return "", err
		}
		return "the tasks of " + m.Name + " as it runs", nil
	}
	when, err := f.crash(ctx)
	if err != nil {
		return "", err
	}
	what, dir := "the tasks", m.tasksDir()
	if f.OneIn(2) {
		what = "the whole directory"
		dir = m.StateDir
	}
	if err := removeAtOnce(dir); err != nil {
		return "", err
	}
	return what + " of " + when, f.Restart(ctx, m)
}

// damage spoils files of one sort.
type damage struct {
	name, pattern string
	// apply returns a file's new content, or nil to remove it.
	apply func(random *rand.Rand, data []byte) []byte
}

func damages() []damage {
	flip := func(random *rand.Rand, data []byte) []byte {
		for i := 0; i < 8 && len(data) > 0; i++ {
			data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		}
		return data
	}
	truncate := func(random *rand.Rand, data []byte) []byte { return data[:random.IntN(max(len(data), 1))] }
	remove := func(*rand.Rand, []byte) []byte { return nil }
	return []damage{
		{"flipped bits in", "*.sst", flip}, {"truncated", "*.sst", truncate}, {"removed", "*.sst", remove},
		{"flipped bits in", "MANIFEST-*", flip}, {"truncated", "MANIFEST-*", truncate}, {"removed", "MANIFEST-*", remove},
	}
}

// corruptState damages files between two lives of the victim. It counts only if
// the next life comes upon the damage.
func (f *Fault) corruptState(ctx context.Context) (string, error) {
	m, d := f.Victim, damages()[f.Random.IntN(len(damages()))]
	if !m.works(ctx) {
		return "", nil
	}
	// A stop writes the tables out, so that there are some to damage.
	end := f.stopOrCrash
	if len(m.taskFiles(d.pattern)) == 0 {
		end = m.stop
	}
	if err := end(ctx); err != nil {
		return "", err
	}
	files := m.taskFiles(d.pattern)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		data = d.apply(f.Random, data)
		if data == nil {
			err = os.Remove(file)
		} else {
			err = os.WriteFile(file, data, 0o600)
		}
		if err != nil {
			return "", err
		}
	}
	if err := f.Restart(ctx, m); err != nil || len(files) == 0 || !f.noticed(ctx, 0) {
		return "", err
	}
	return fmt.Sprintf("%s %d files %s of %s", d.name, len(files), d.pattern, m.Name), nil
}
