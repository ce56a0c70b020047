package meter

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func procFile(pid int, names ...string) string {
	return filepath.Join(append([]string{"/proc", strconv.Itoa(pid)}, names...)...)
}

// CPU returns a process's CPU time, less that of a JVM's compiler threads, or zero if there is no such process.
// A JVM needs -XX:-UseDynamicNumberOfCompilerThreads, since a thread that has ended cannot be left out.
func CPU(pid int) time.Duration {
	_, total := readStat(procFile(pid, "stat"))
	threads, _ := filepath.Glob(procFile(pid, "task", "*", "stat"))
	for _, thread := range threads {
		if name, used := readStat(thread); strings.Contains(name, "CompilerThre") {
			total -= used
		}
	}
	return total
}

// readStat returns a thread's or a process's name and CPU time; see proc_pid_stat(5).
func readStat(path string) (name string, used time.Duration) {
	const userField, tick = 11, 10 * time.Millisecond
	text, _ := os.ReadFile(path)
	name, rest, found := strings.CutLast(string(text), ")")
	if !found {
		return "", 0
	}
	for _, field := range strings.Fields(rest)[userField : userField+2] {
		ticks, _ := strconv.Atoi(field)
		used += time.Duration(ticks) * tick
	}
	return name, used
}

// ResetPeak lowers a process's peak resident memory to what it holds now.
func ResetPeak(pid int) error { return os.WriteFile(procFile(pid, "clear_refs"), []byte("5"), 0) }

// PeakMiB returns a process's peak resident memory since it started, or since [ResetPeak].
func PeakMiB(pid int) float64 {
	status, _ := os.ReadFile(procFile(pid, "status"))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	number, _, _ := strings.Cut(rest, "kB")
	kib, _ := strconv.ParseFloat(strings.TrimSpace(number), 64)
	return kib / 1024
}
