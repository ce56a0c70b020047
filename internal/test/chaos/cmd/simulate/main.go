// Simulate runs the chaos harness in virtual time, for one seed after another. Virtual time needs a test, so each run is a
// process of package chaos's test program. See docs/internals/faults.md.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"time"
)

const (
	// faultsPerRun spreads the cost of a start and of a check. Longer runs gather tables, as Pebble does not compact in them.
	faultsPerRun = 200
	// runsPerSeed keeps the runs of one -seed apart from those of the next.
	runsPerSeed = 10_000
	// runLimit ends a run whose virtual time has stopped.
	runLimit = 3 * time.Minute
	// shownBytes is how much of a failed run's output is shown.
	shownBytes = 4 << 10
)

// outcome is what one or more runs came to.
type outcome struct {
	faults, lost, duplicated, failures int
	cpu                                time.Duration
}

func (o *outcome) add(other outcome) {
	o.faults += other.faults
	o.lost += other.lost
	o.duplicated += other.duplicated
	o.failures += other.failures
	o.cpu += other.cpu
}

func main() {
	seed := flag.Int("seed", 1, "chooses the seeds of the runs")
	faults := flag.Int("faults", 20_000, "the least number of faults")
	only := flag.Int("only", 0, "the seed of one run to repeat")
	jobs := flag.Int("jobs", runtime.GOMAXPROCS(0), "runs at a time")
	failFast := flag.Bool("fail-fast", false, "start no run after one has failed")
	program := flag.String("test", "build/bin/chaos.test", "package chaos's test program")
	flag.Parse()

	first, runs := *seed*runsPerSeed, (*faults+faultsPerRun-1)/faultsPerRun
	if *only != 0 {
		first, runs = *only, 1
	}
	total := runAll(*program, first, runs, max(*jobs, 1), *failFast)
	cost := total.cpu / time.Duration(max(total.faults, 1))
	fmt.Printf("%d runs failed; a fault took %v of CPU\n", total.failures, cost.Round(time.Millisecond))
	fmt.Printf("simulate: %d faults, %d lost, %d duplicated\n", total.faults, total.lost, total.duplicated)
	if total.failures > 0 || total.faults == 0 {
		os.Exit(1)
	}
}

func runAll(program string, first, runs, jobs int, failFast bool) (total outcome) {
	var mu sync.Mutex
	var running sync.WaitGroup
	slots := make(chan struct{}, jobs)
	for seed := first; seed < first+runs; seed++ {
		slots <- struct{}{}
		mu.Lock()
		stop := failFast && total.failures > 0
		mu.Unlock()
		if stop {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			one, report := run(program, seed)
			mu.Lock()
			defer mu.Unlock()
			total.add(one)
			fmt.Println(report)
		})
	}
	running.Wait()
	return total
}

// run returns a run's outcome, and what to say of it.
func run(program string, seed int) (o outcome, report string) {
	command := exec.Command(program, "-test.run", "^TestSeed$", "-test.timeout", runLimit.String(),
		"-seed", strconv.Itoa(seed), "-faults", strconv.Itoa(faultsPerRun))
	// A second thread would mostly wait to be woken, which costs as much as it does.
	command.Env = append(os.Environ(), "GOMAXPROCS=1", "GOGC=400")
	output, err := command.CombinedOutput()
	if command.ProcessState != nil {
		o.cpu = command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	}
	line, _, _ := bytes.Cut(output, []byte("\n"))
	var records int
	_, scanErr := fmt.Sscanf(string(line), "chaos: %d faults, %d records, %d lost, %d duplicated",
		&o.faults, &records, &o.lost, &o.duplicated)
	if err == nil && scanErr == nil {
		return o, fmt.Sprintf("seed %d: %s", seed, line)
	}
	o.failures = 1
	return o, fmt.Sprintf("seed %d FAILED (%v):\n%s\nagain: make simulate SIMULATEFLAGS='-only %[1]d'",
		seed, err, output[:min(len(output), shownBytes)])
}
