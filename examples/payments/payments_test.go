package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/testutil"
)

func wantLines(t *testing.T, got string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, strings.Split(strings.ReplaceAll(strings.TrimSpace(got), "\t", " "), "\n")); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func TestLedger(t *testing.T) {
	for name, c := range map[string]struct {
		payments []entry
		want     []string
	}{
		"paid at once":         {[]entry{{0, "a", 500}}, []string{"09:00 a paid 5.00"}},
		"paid in parts":        {[]entry{{1, "a", 200}, {11, "a", 300}}, []string{"09:10 a reminded 3.00", "09:11 a paid 5.00"}},
		"paid at the deadline": {[]entry{{30, "a", 500}}, []string{"09:10 a reminded 5.00", "09:30 a paid 5.00"}},
		"paid too much": {[]entry{{1, "a", 600}, {2, "a", 500}},
			[]string{"09:01 a paid 5.00", "09:01 a refunded 1.00", "09:02 a refunded 5.00"}},
		"paid in part, and late": {[]entry{{1, "a", 200}, {31, "a", 300}},
			[]string{"09:10 a reminded 3.00", "09:30 a cancelled 5.00", "09:30 a refunded 2.00", "09:31 a refunded 3.00"}},
	} {
		t.Run(name, func(t *testing.T) {
			topics := newTopics("shop")
			topology, err := newTopology(topics)
			if err != nil {
				t.Fatal(err)
			}
			d := testutil.NewDriver(t, topology)
			d.PipeRecords(topics.orders, entry{0, "a", 500}.record())
			for _, payment := range c.payments {
				d.Restart()
				d.PipeRecords(topics.payments, payment.record())
			}
			d.PipeRecords(topics.orders, entry{100, "moves time on", 1}.record())
			wantLines(t, describe(d.Read(topics.notices)), c.want...)
		})
	}
}

func TestBrokerRunsTheSample(t *testing.T) {
	args := []string{"-brokers", os.Getenv("MILLRACE_TEST_BROKERS")}
	var out strings.Builder
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	wantLines(t, out.String(),
		"09:04 flour paid 12.00", "09:07 barley refunded 7.00", "09:11 oats reminded 8.00", "09:12 rye reminded 20.00",
		"09:13 bran reminded 4.50", "09:15 oats paid 8.00", "09:32 rye cancelled 30.00", "09:32 rye refunded 10.00",
		"09:33 bran cancelled 4.50", "09:40 bran refunded 4.50", "09:52 spelt paid 9.00")
}
