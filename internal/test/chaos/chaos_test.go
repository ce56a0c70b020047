package chaos_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/test/chaos"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 1, "the number of seeds")
	faults    = flag.Int("faults", 20, "the least number of faults for each seed")
)

// simulate calls judge with the outcome of each seed's run.
func simulate(t *testing.T, config chaos.Config, judge func(*testing.T, chaos.Result, error), options ...kfake.Opt) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			dir, err := os.MkdirTemp("", "millrace-chaos-")
			if err != nil {
				t.Fatal(err)
			}
			var account strings.Builder
			defer func() {
				if t.Failed() {
					t.Logf("the logs are in %s, and the faults were:\n%s", dir, &account)
				} else if err := os.RemoveAll(dir); err != nil {
					t.Error(err)
				}
			}()
			synctest.Test(t, func(t *testing.T) {
				s := newSimulation(t, seed, options...)
				config.Faults = *faults
				config.World = s
				config.Network = s.network
				config.Seed = seed
				config.Rate = 60
				config.Dir = dir
				config.Out = &account
				result, err := chaos.Run(t.Context(), config)
				t.Log(result)
				judge(t, result, err)
			})
		})
	}
}

func exact(t *testing.T, result chaos.Result, err error) {
	if err != nil || result.Faults < *faults {
		t.Errorf("after %d faults: %v", result.Faults, err)
	}
}

func TestNothingIsLostOrDoubledUnderFaults(t *testing.T) { simulate(t, chaos.Config{}, exact) }

func TestNothingIsLostOrDoubledUnderTheFirstTransactionProtocol(t *testing.T) {
	simulate(t, chaos.Config{}, exact, kfake.MaxVersions(kversion.V3_9_0()))
}

// The duplicates also show that the checker catches mistakes.
func TestAtLeastOnceRepeatsRecordsAndLosesNone(t *testing.T) {
	simulate(t, chaos.Config{Mode: chaos.Mode{AtLeastOnce: true}, NoZombies: true}, func(t *testing.T, result chaos.Result, err error) {
		if !errors.Is(err, chaos.ErrWrongResult) || result.Duplicated == 0 || result.Lost > 0 {
			t.Errorf("found %d lost, %d duplicated, and the error %v", result.Lost, result.Duplicated, err)
		}
	})
}
