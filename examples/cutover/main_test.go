package main

import (
	"os"
	"strings"
	"testing"

	"github.com/millrace/millrace/testutil"
)

func TestGreenCountsWhileMutedAndWritesAfterwards(t *testing.T) {
	topics := newTopics("test")
	topology, err := green.topology(topics)
	if err != nil {
		t.Fatal(err)
	}
	d := testutil.NewDriver(t, topology, testutil.Muted())
	d.Pipe(topics.payments, "ADA", 500)
	d.Unmute()
	d.Pipe(topics.payments, "ada", 200)
	if got := d.Read(topics.balances); len(got) != 1 || got[0].Key != "ada" || got[0].Value != 700 {
		t.Errorf("got %v, want only 700 for ada", got)
	}
}

func TestTheCutoverCorrectsTheBalancesAndRepeatsNoReceipt(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"-brokers", os.Getenv("MILLRACE_TEST_BROKERS")}, &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	want := `blue writes map[ADA:12359 BOB:12361 ada:12357 bob:12358 cyd:12360]
green, muted, holds map[ada:24716 bob:24719 cyd:12360]
blue is fenced, and has stopped
green writes map[ada:41195 bob:41200 cyd:20602]
1000 payments have 1000 receipts
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
