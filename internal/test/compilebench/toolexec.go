package main

import (
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"slices"
)

// reportVariable is set when the go command runs this program in the place of its tools
// (-toolexec). It names the file that gets the compiler's cost.
const reportVariable = "COMPILEBENCH_REPORT"

// runTool runs one of the go command's tools, and returns its exit code. If that is the
// compiler at work on the user's package, it also writes the report.
func runTool(report string, args []string) int {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		log.Print(err)
		return 1
	}
	if i := slices.Index(args, "-p"); i < 0 || args[i+1] != userPackage {
		return 0
	}
	used := cmd.ProcessState
	data, err := json.Marshal(cost{CPU: used.UserTime() + used.SystemTime(), PeakBytes: peakBytes(used)})
	if err == nil {
		err = os.WriteFile(report, data, 0o600)
	}
	if err != nil {
		log.Print(err)
		return 1
	}
	return 0
}
