package batch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// shown is the most records that a difference lists.
const shown = 6

// String writes what is demanded.
func (o Output) String() string {
	switch {
	case len(o.Choices) > 0:
		return fmt.Sprintf("one result of each of %+v, since %s", o.Choices, o.Open)
	case o.Open != "":
		return fmt.Sprint("anything, since ", o.Open)
	case o.Exact:
		return fmt.Sprint(o.Records)
	}
	return fmt.Sprint("the last rows ", slices.Sorted(slices.Values(rowTexts(o.Rows))))
}

// Differs says how a step's records, in their order within each key, differ from what is demanded. It is empty if they do not.
func (o Output) Differs(got []Record) string {
	if len(o.Choices) > 0 {
		return outside(o.Choices, got)
	}
	if o.Open != "" || o.Shape == AGlobal {
		return ""
	}
	if o.Exact {
		if text := difference(o.significant(o.Records), o.significant(got)); text != "" {
			return "records: " + text
		}
	}
	if o.Shape == AStream {
		return ""
	}
	table := node{}
	for _, r := range got {
		table.events = append(table.events, event{Record: r})
	}
	if o.Versioned {
		table.history = Forever
	}
	if text := difference(rowTexts(o.Rows), rowTexts(lastRows(table.timeline()))); text != "" {
		return "last rows: " + text
	}
	return ""
}

// outside names a record that no choice allows, or a choice that was not made. Choices of one key and time are taken together.
func outside(choices []Choice, got []Record) string {
	for _, r := range got {
		if !slices.ContainsFunc(choices, func(c Choice) bool { return c.dates(r) && !r.Deleted && slices.Contains(c.Values, r.Value) }) {
			return fmt.Sprintf("records: %v comes from no row that its record may meet", r)
		}
	}
	for _, c := range choices {
		at := Record{Key: c.Key, Time: c.Time}
		least := count(choices, func(other Choice) bool { return other.dates(at) && !other.Optional })
		most := count(choices, func(other Choice) bool { return other.dates(at) })
		if results := count(got, c.dates); results < least || results > most {
			return fmt.Sprintf("records: %d of %s@%d, want %d to %d", results, c.Key, c.Time, least, most)
		}
	}
	return ""
}

func (c Choice) dates(r Record) bool { return c.Key == r.Key && c.Time == r.Time }

func count[T any](all []T, counts func(T) bool) (total int) {
	for _, one := range all {
		if counts(one) {
			total++
		}
	}
	return total
}

// significant leaves out a table's tombstones for rows that are not there, which it may or may not forward. Those of a versioned table
// all go, since the order of arrival decides which they are.
func (o Output) significant(records []Record) []string {
	var texts []string
	present := map[string]bool{}
	for _, r := range records {
		if !r.Deleted || o.Shape == AStream || present[r.Key] && !o.Versioned {
			texts = append(texts, r.String())
		}
		present[r.Key] = !r.Deleted
	}
	return texts
}

func rowTexts(rows map[string]int64) []string {
	var texts []string
	for key, value := range rows {
		texts = append(texts, fmt.Sprint(key, "=", value))
	}
	return texts
}

// difference compares two multisets.
func difference(want, got []string) string {
	surplus := map[string]int{}
	for _, text := range got {
		surplus[text]++
	}
	for _, text := range want {
		surplus[text]--
	}
	var missing, extra []string
	for _, text := range slices.Sorted(maps.Keys(surplus)) {
		missing = append(missing, slices.Repeat([]string{text}, max(0, -surplus[text]))...)
		extra = append(extra, slices.Repeat([]string{text}, max(0, surplus[text]))...)
	}
	var parts []string
	if len(missing) > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d missing %v", len(missing), len(want), missing[:min(shown, len(missing))]))
	}
	if len(extra) > 0 {
		parts = append(parts, fmt.Sprintf("%d extra %v", len(extra), extra[:min(shown, len(extra))]))
	}
	return strings.Join(parts, ", ")
}
