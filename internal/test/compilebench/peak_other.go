//go:build !unix

package main

import "os"

// peakBytes returns zero, as the system does not say.
func peakBytes(*os.ProcessState) int64 { return 0 }
