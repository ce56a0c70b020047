package audit

import (
	"go/build"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// records reads "key=value" pairs.
func records(pairs ...string) (all []*kgo.Record) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		all = append(all, &kgo.Record{Key: []byte(key), Value: []byte(value)})
	}
	return all
}

func rightBooks() map[string][]*kgo.Record {
	entries := records("=pay 1 a 10", "=pay 2 a 20", "=pay 3 a 40", "=approve 1", "=approve 2", "=pay 4 a 80", "=approve 4")
	for i, millis := range []int64{0, 0, 0, 100, 1999, 20_000, 20_000} {
		entries[i].Timestamp = time.UnixMilli(millis)
	}
	return map[string][]*kgo.Record{
		Entries: entries, Postings: records("1=a 10", "2=a 20", "4=a 80"), Statements: records("a 0=2 30"),
		Balances: records("a=2 30", "a=3 110"), balanceChangelog: records("a=3 110"),
	}
}

func TestEachKindOfMistakeIsCounted(t *testing.T) {
	for name, c := range map[string]struct {
		topic            string
		records          []*kgo.Record
		lost, duplicated int64
	}{
		"none":                      {Balances, records("a=3 110"), 0, 0},
		"a missing posting":         {Postings, records("1=a 10", "4=a 80"), 1, 0},
		"a repeated posting":        {Postings, records("1=a 10", "2=a 20", "2=a 20", "4=a 80"), 0, 1},
		"a declined payment posted": {Postings, records("1=a 10", "2=a 20", "3=a 40", "4=a 80"), 0, 1},
		"a changed posting":         {Postings, records("1=a 11", "2=a 20", "4=a 80"), 1, 1},
		"a low balance":             {Balances, records("a=1 80"), 2, 0},
		"a high balance":            {Balances, records("a=4 120"), 0, 1},
		"a swap in a balance":       {Balances, records("a=3 100"), 1, 1},
		"a balance that goes back":  {Balances, records("a=2 30", "a=1 10", "a=3 110"), 0, 1},
		"stale state":               {balanceChangelog, records("a=2 30"), 1, 0},
		"a missing statement":       {Statements, nil, 2, 0},
		"a repeated statement":      {Statements, records("a 0=2 30", "a 0=2 30"), 0, 1},
		"an open period's":          {Statements, records("a 0=2 30", "a 20000=1 80"), 0, 1},
	} {
		topics := rightBooks()
		topics[c.topic] = c.records
		got, err := compare(topics)
		if err != nil || got.Records != 7 || got.Lost != c.lost || got.Duplicated != c.duplicated {
			t.Errorf("%s: got %+v and %v, want %d lost and %d duplicated", name, got, err, c.lost, c.duplicated)
		}
	}
}

func TestTheCheckerSharesNoCodeWithTheLibrary(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, ".") && !strings.HasPrefix(path, "github.com/twmb/franz-go/") {
			t.Errorf("it imports %s", path)
		}
	}
}
