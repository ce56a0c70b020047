package upgrade

import (
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
)

var (
	programs = flag.String("programs", "", "directory that holds the two builds of the application")
	seed     = flag.Uint64("seed", 1, "seed of the input's values")
)

// tally sums up the scenarios, which end on goroutines of their own.
type tally struct {
	mu                                 sync.Mutex
	scenarios, failed, inputs, results int
}

var verdict tally

func (v *tally) add(t *testing.T, inputs, results int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.scenarios++
	v.inputs += inputs
	v.results += results
	if t.Failed() {
		v.failed++
	}
}

func TestMain(m *testing.M) {
	code := m.Run()
	if *programs != "" {
		outcome := "PASS"
		if code != 0 || verdict.scenarios == 0 {
			outcome = "FAIL"
			code = 1
		}
		fmt.Printf("upgrade: %s: %d scenarios, %d failed, %d input records, %d results compared\n",
			outcome, verdict.scenarios, verdict.failed, verdict.inputs, verdict.results)
	}
	os.Exit(code)
}
