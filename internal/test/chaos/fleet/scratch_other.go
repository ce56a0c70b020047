//go:build !linux

package fleet

import "os"

// ScratchDir returns a directory for temporary files.
func ScratchDir() string { return os.TempDir() }
