package fleet

import (
	"os"
	"syscall"
)

// ScratchDir returns a directory for temporary files. It is in memory if there is room, since
// no fault loses the page cache, and waiting for a disk can make commits time out.
func ScratchDir() string {
	const memory, needed = "/dev/shm", 2 << 30
	var stat syscall.Statfs_t
	if syscall.Statfs(memory, &stat) == nil && stat.Bavail*uint64(stat.Bsize) >= needed {
		return memory
	}
	return os.TempDir()
}
