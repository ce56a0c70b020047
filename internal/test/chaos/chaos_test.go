package chaos_test

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/test/chaos"
	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of each run")
	faults = flag.Int("faults", 20, "the least number of faults in each run")
)

// simulate does one run in virtual time. If the test fails, the logs are kept.
func simulate(t *testing.T, config chaos.Config) (result chaos.Result, err error) {
	dir, err := os.MkdirTemp(fleet.ScratchDir(), fmt.Sprintf("millrace-chaos-%d-", *seed))
	if err != nil {
		t.Fatal(err)
	}
	account, err := os.Create(filepath.Join(dir, "faults.log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = account.Close()
		if t.Failed() {
			t.Log("the logs are in", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	var options []kfake.Opt
	if config.FirstProtocol {
		options = append(options, kfake.MaxVersions(kversion.V3_9_0()))
	}
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(t, *seed, options...)
		config.Faults = *faults
		config.World = s
		config.Network = s.network
		config.Seed = *seed
		config.Batch = 2
		config.Instances = 3
		config.Dir = dir
		config.Out = account
		if testing.Verbose() {
			config.Out = io.MultiWriter(account, os.Stdout)
		}
		result, err = chaos.Run(t.Context(), config)
	})
	return result, err
}

func wantExact(t *testing.T, mode app.Mode) chaos.Result {
	result, err := simulate(t, chaos.Config{Mode: mode})
	if err != nil || result.Faults < *faults {
		t.Errorf("%v: %v", result, err)
	}
	return result
}

func TestNothingIsLostOrDoubledUnderFaults(t *testing.T) {
	t.Parallel()
	wantExact(t, app.Mode{Families: app.Families(), Partitions: 3})
}

func TestNothingIsLostOrDoubledUnderTheFirstTransactionProtocol(t *testing.T) {
	t.Parallel()
	wantExact(t, app.Mode{Families: app.Families(), Partitions: 2, Speed: 4, FirstProtocol: true})
}

// The duplicates also show that the checker catches mistakes. The other families must only keep running.
func TestAtLeastOnceRepeatsRecordsAndLosesNone(t *testing.T) {
	t.Parallel()
	result, err := simulate(t, chaos.Config{
		Mode: app.Mode{Families: app.Families(), Partitions: 2, Speed: 2, AtLeastOnce: true},
		// These can deliver a write after its task has moved, which only transactions fence.
		Without: append(fleet.NeedTransactions(), "zombie", "delayed message"),
	})
	if !errors.Is(err, chaos.ErrWrongResult) || result.Duplicated == 0 || result.Lost > 0 {
		t.Errorf("%v: %v", result, err)
	}
}

// TestSeed is one of the runs of `make simulate`, which reads the line that it prints.
func TestSeed(t *testing.T) {
	if flag.Lookup("test.run").Value.String() != "^TestSeed$" {
		t.Skip("`make simulate` runs it")
	}
	fmt.Println(wantExact(t, modeOf(*seed)))
}

// modeOf gives most runs one family in turn, which costs a third of all and makes the same faults.
func modeOf(seed uint64) app.Mode {
	random := rand.New(rand.NewPCG(seed, 0))
	mode := app.Mode{Families: app.Families(), Partitions: 2, Speed: 4, FirstProtocol: random.IntN(2) == 0}
	if turn := int(seed % uint64(2*len(mode.Families)+1)); turn < 2*len(mode.Families) {
		mode.Families = mode.Families[turn/2:][:1]
	}
	return mode
}
