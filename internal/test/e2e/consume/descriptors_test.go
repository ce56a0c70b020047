package consume_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// The deployment guide gives these figures. The test is not parallel, as it counts the whole process.
func TestFileDescriptorsOfATask(t *testing.T) {
	const tasks = 8
	for name, test := range map[string]struct {
		stores  int
		options []streams.StepOption
		want    int
	}{
		"no store":     {want: 0},
		"in memory":    {stores: 1, options: []streams.StepOption{streams.InMemory()}, want: 0},
		"one store":    {stores: 1, want: 8},
		"three stores": {stores: 3, want: 8},
	} {
		t.Run(name, func(t *testing.T) {
			s := apptest.SiteOn(t, kafkatest.Fake(t).ListenAddrs(), tasks)
			s.Start(build(s, func(b *streams.Builder) {
				input := b.Stream(text(s.In))
				input.To(text(s.Out))
				for i := range test.stores {
					input.GroupByKey().Count(fmt.Sprint("counts", i), test.options...)
				}
			})).Runs(tasks)
			apptest.Equal(t, openFiles(t)/tasks, test.want)
		})
	}
}

// openFiles counts the process's descriptors in the test's directories, but for table files, which share a cache.
func openFiles(t *testing.T) (count int) {
	const dir = "/proc/self/fd"
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Skip("needs Linux")
	}
	tests := filepath.Dir(t.TempDir())
	for _, entry := range entries {
		target, _ := os.Readlink(filepath.Join(dir, entry.Name()))
		if strings.HasPrefix(target, tests) && !strings.HasSuffix(target, ".sst") {
			count++
		}
	}
	return count
}
