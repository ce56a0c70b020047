package audit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Report is the result of a check.
type Report struct {
	// Records is the number of input records.
	Records int
	// Lost and Duplicated count payments. One mistake shows in several topics, so
	// each is the figure of the topic in which it is worst.
	Lost, Duplicated int64
	// Findings describes the first mistakes of each topic.
	Findings []string
}

const findingsPerTopic = 8

// total sums some postings.
type total struct{ count, sum int64 }

func (t total) plus(amount int64) total { return total{t.count + 1, t.sum + amount} }

// books is what the input should lead to.
type books struct {
	postings             map[string]string
	balances, statements map[string]total
}

func expect(entries []*kgo.Record) (books, error) {
	b := books{postings: map[string]string{}, balances: map[string]total{}, statements: map[string]total{}}
	approvedAt, last := map[string]int64{}, int64(0)
	for _, r := range entries {
		if id, ok := strings.CutPrefix(string(r.Value), "approve "); ok {
			approvedAt[id], last = r.Timestamp.UnixMilli(), max(last, r.Timestamp.UnixMilli())
		}
	}
	for _, r := range entries {
		fields := strings.Fields(string(r.Value))
		if len(fields) != 4 {
			continue
		}
		id, account := fields[1], fields[2]
		amount, err := strconv.ParseInt(fields[3], 10, 64)
		if err != nil {
			return b, fmt.Errorf("%s: %w", place(r), err)
		}
		at, approved := approvedAt[id]
		if !approved {
			continue
		}
		b.balances[account] = b.balances[account].plus(amount)
		b.postings[id] = account + " " + fields[3]
		if start := at - at%Period.Milliseconds(); start+(Period+Grace).Milliseconds() <= last {
			key := fmt.Sprint(account, " ", start)
			b.statements[key] = b.statements[key].plus(amount)
		}
	}
	return b, nil
}

func place(r *kgo.Record) string {
	return fmt.Sprintf("%s partition %d offset %d", r.Topic, r.Partition, r.Offset)
}

// tally counts the mistakes of one topic.
type tally struct {
	lost, duplicated int64
	findings         []string
}

func (t *tally) note(lost, duplicated int64, format string, args ...any) {
	t.lost += lost
	t.duplicated += duplicated
	if len(t.findings) < findingsPerTopic {
		t.findings = append(t.findings, fmt.Sprintf(format, args...))
	}
}

func (t *tally) postings(records []*kgo.Record, want map[string]string) {
	left := maps.Clone(want)
	for _, r := range records {
		if value, ok := left[string(r.Key)]; ok && value == string(r.Value) {
			delete(left, string(r.Key))
		} else {
			t.note(0, 1, "%s posts payment %s again, or wrongly, as %q", place(r), r.Key, r.Value)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(left)) {
		t.note(1, 0, "payment %s was never posted", id)
	}
}

// totals compares each key's last total. A running total must grow with each
// record; any other must appear once.
func (t *tally) totals(records []*kgo.Record, want map[string]total, running bool) {
	got := map[string]total{}
	for _, r := range records {
		var next total
		if _, err := fmt.Sscanf(string(r.Value), "%d %d", &next.count, &next.sum); err != nil {
			t.note(1, 0, "%s holds %q, which is no total", place(r), r.Value)
			continue
		}
		if before, seen := got[string(r.Key)]; seen && (!running || next.count <= before.count) {
			t.note(0, 1, "%s gives %s as %v after %v", place(r), r.Key, next, before)
		}
		got[string(r.Key)] = next
	}
	keys := maps.Clone(want)
	maps.Copy(keys, got)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if got[key] == want[key] {
			continue
		}
		lost, duplicated := max(want[key].count-got[key].count, 0), max(got[key].count-want[key].count, 0)
		if lost == duplicated { // One payment has taken the place of another.
			lost = 1
			duplicated = 1
		}
		t.note(lost, duplicated, "%s has the count and sum %v, and should have %v", key, got[key], want[key])
	}
}

func compare(topics map[string][]*kgo.Record) (Report, error) {
	report := Report{Records: len(topics[Entries])}
	want, err := expect(topics[Entries])
	if err != nil {
		return report, err
	}
	for _, topic := range []string{Postings, Balances, balanceChangelog, Statements} {
		var t tally
		switch topic {
		case Postings:
			t.postings(topics[topic], want.postings)
		case Statements:
			t.totals(topics[topic], want.statements, false)
		default:
			t.totals(topics[topic], want.balances, true)
		}
		report.Lost = max(report.Lost, t.lost)
		report.Duplicated = max(report.Duplicated, t.duplicated)
		if len(t.findings) > 0 {
			report.Findings = append(report.Findings,
				fmt.Sprintf("%s: %d lost, %d duplicated:\n  %s", topic, t.lost, t.duplicated, strings.Join(t.findings, "\n  ")))
		}
	}
	return report, nil
}
