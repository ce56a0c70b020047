//go:build !linux

package chaos

import "os"

// ScratchDir returns a directory for temporary files.
func ScratchDir() string { return os.TempDir() }
