package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/testutil"
)

// backlog returns the attempts of 3,000 users on eight servers, and the alerts of the 1,000 whose attempts match.
// The others have the same attempts in another order, or too slowly.
func backlog() (attempts []attemptRecord, want []alertRecord) {
	rng := rand.New(rand.NewPCG(1, 0))
	for number := range 3000 {
		user, gap := fmt.Sprint("user-", number), time.Duration(1+rng.IntN(100_000))*time.Millisecond
		successes := []bool{false, false, false, true}
		since := time.Date(2024, time.March, 14, 0, 0, rng.IntN(20*3600), 0, time.UTC)
		switch number % 3 {
		case 0:
			want = append(want, alertRecord{Key: user, Value: alert{Since: since, Address: "192.0.2.1"}, Time: since.Add(3 * gap)})
		case 1:
			successes = []bool{false, false, true, false}
		default:
			gap += bound / 3
		}
		for i, success := range successes {
			attempts = append(attempts, attemptRecord{
				Key: fmt.Sprint("web-", rng.IntN(8)), Value: attempt{User: user, Address: "192.0.2.1", Success: success},
				Time: since.Add(time.Duration(i) * gap),
			})
		}
	}
	slices.SortStableFunc(attempts, func(a, b attemptRecord) int { return a.Time.Compare(b.Time) })
	return attempts, want
}

func wantAlerts(t *testing.T, got, want []alertRecord) {
	t.Helper()
	if diff := cmp.Diff(describe(want), describe(got)); diff != "" {
		t.Fatalf("found %d of %d: -want +got:\n%s", len(got), len(want), diff)
	}
	t.Logf("found %d of %d", len(got), len(want))
}

func TestDriverFindsAllInABacklog(t *testing.T) {
	topics := newTopics("test")
	topology, err := newTopology(topics)
	if err != nil {
		t.Fatal(err)
	}
	attempts, want := backlog()
	d := testutil.NewDriver(t, topology, testutil.Partitions(partitions), testutil.ShuffleTasks(1), testutil.CommitEvery(500))
	d.Queue(topics.attempts, attempts...)
	d.Advance(idleTimeout)
	d.Advance(idleTimeout)
	wantAlerts(t, d.Read(topics.alerts), want)
}

// brokers returns the real cluster's address under `make test-kafka`, and otherwise none.
func brokers() string { return os.Getenv("MILLRACE_TEST_BROKERS") }

func TestBrokerFindsAllInABacklog(t *testing.T) {
	t.Parallel()
	box, err := testutil.StartSandbox(t.Context(), "logins", brokers())
	if err != nil {
		t.Fatal(err)
	}
	defer closeSandbox(box, t.Output())
	attempts, want := backlog()
	got, err := check(t.Context(), box, attempts, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	wantAlerts(t, got, want)
}

func TestBrokerRunsTheSample(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), []string{"-brokers", brokers()}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if got, want := out.String(), "ada\t09:01\t09:04\t203.0.113.9\ndee\t09:21\t09:24\t198.51.100.7\n"; got != want {
		t.Fatalf("got\n%swant\n%s", got, want)
	}
}
