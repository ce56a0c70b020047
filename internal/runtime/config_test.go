package runtime

import (
	"io/fs"
	"testing"
	"testing/fstest"
)

func TestDefaultMemoryRespectsTheCgroupLimit(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no cgroup": {nil, 256 << 20},
		"unlimited": {map[string]string{"sys/fs/cgroup/memory.max": "max\n"}, 256 << 20},
		"container": {map[string]string{"sys/fs/cgroup/memory.max": "209715200\n"}, 100 << 20},
		"version 1": {map[string]string{"sys/fs/cgroup/memory/memory.limit_in_bytes": "134217728\n"}, 64 << 20},
		"tiny":      {map[string]string{"sys/fs/cgroup/memory.max": "1048576\n"}, MinMemory},
		"a parent's": {map[string]string{
			"proc/self/cgroup": "0::/slice/app.service\n", "sys/fs/cgroup/slice/app.service/memory.max": "max\n",
			"sys/fs/cgroup/slice/memory.max": "104857600\n",
		}, 50 << 20},
	} {
		files := fstest.MapFS{}
		for path, text := range c.files {
			files[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := memoryWithin(func(path string) ([]byte, error) { return fs.ReadFile(files, path[1:]) }); got != c.want {
			t.Errorf("%s: got %d MiB, want %d", name, got>>20, c.want>>20)
		}
	}
}
