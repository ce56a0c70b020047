package main

import (
	"os"
	"strings"
	"testing"

	"github.com/millrace/millrace/testutil"
)

func TestARefundLowersTheBalance(t *testing.T) {
	topics := newTopics("test")
	topology, err := newTopology(topics, correct)
	if err != nil {
		t.Fatal(err)
	}
	d := testutil.NewDriver(t, topology)
	d.Pipe(topics.payments, "a", payment{Cents: 500})
	d.Pipe(topics.payments, "a", payment{Cents: 200, Refund: true})
	if got := d.Read(topics.balances); len(got) != 2 || got[1].Value != 300 {
		t.Errorf("got %v, want 500 and then 300", got)
	}
}

func TestTheRestoreUndoesTheBug(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"-brokers", os.Getenv("MILLRACE_TEST_BROKERS")}, &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	want := `release 1: read 3000 payments: map[account-0:61795 account-1:61792 account-2:61809]
saved 3 balances
release 2, with the bug: read 30 payments: map[account-0:62823 account-1:62823 account-2:62843]
restoring 3 balances, and going back 30 payments
release 3, with the fix: read 30 payments: map[account-0:62411 account-1:62417 account-2:62425]
the balances are those of a run that never had the bug
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
