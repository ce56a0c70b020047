package parity

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// coalescing says what a run with coalescing has in common with one that forwards every update.
type coalescing int

const (
	// lastRows is each table's last values and timestamps, and every record of a stream.
	lastRows coalescing = iota
	// lastValues leaves out the timestamps, which are those of whichever updates were forwarded.
	lastValues
	// lastMembers is the rows that each group has been given and not had taken away.
	lastMembers
	// needsEveryUpdate is nothing.
	needsEveryUpdate
)

func (t Topology) coalescing() coalescing {
	switch t.Name {
	case "foreign-key-inner", "foreign-key-left", "foreign-key-versioned":
		return lastValues
	case "regroup-count", "regroup-counts", "regroup-aggregate", "regroup-view", "table-table-regroup", "versioned-regroup":
		return lastMembers
	case "aggregate-twice", "regroup-reduce", "regroup-to-null", "session-reduce":
		// Their functions make something of each update that no later one undoes.
		return needsEveryUpdate
	case "suppress", "suppress-bounded", "suppress-regroup", "suppress-lookup", "suppress-windows":
		// A wait starts with the first update that is forwarded.
		return needsEveryUpdate
	case "stream-stream-rekeyed", "stream-table-rekeyed", "tumbling-rekeyed", "tumbling-rekeyed-final":
		// A repartition topic delays records until their commit, and this input is out of order by more than the grace period.
		return needsEveryUpdate
	default:
		return lastRows
	}
}

// tableOutput matches the end of a program that writes a table's updates, and not its final results.
var tableOutput = regexp.MustCompile(`(toStream to:out|toWindows:out|toSessions:out|mapWindows to:out)$`)

func (t Topology) writesTable() bool {
	return tableOutput.MatchString(t.Program) && !strings.Contains(t.Program, ":final") && !strings.Contains(t.Program, ":suppressed")
}

// finalState returns, as sorted lines, the last row of each key of a table or a changelog, and every record of a stream.
func (t Topology) finalState(a Answer) (lines []string) {
	rows := map[[2]string]Message{}
	writesTable := t.writesTable()
	for _, m := range slices.Concat(a.Trace...) {
		m.Headers = ""
		row := [2]string{m.Topic, string(m.Key)}
		if t.coalescing() != lastRows {
			m.Time = 0
		}
		if t.coalescing() == lastMembers {
			m.Value = t.members(m.Value)
		}
		switch {
		case !m.logged() && !writesTable:
			lines = append(lines, m.String())
		case m.Value == nil:
			delete(rows, row)
		default:
			rows[row] = m
		}
	}
	for m := range maps.Values(rows) {
		lines = append(lines, m.String())
	}
	slices.Sort(lines)
	return lines
}

// groupTerm matches one addition or subtraction in the value of aggregateRows.
var groupTerm = regexp.MustCompile(`\+[^.]*\.([^+-]*)|-([^+-]*)`)

// members returns a group's count, or what its additions and subtractions come to. It returns nil for
// an empty group, which exists only if an update that gave it a member was forwarded.
func (t Topology) members(value []byte) []byte {
	if strings.Contains(t.Program, "countRows") {
		if strings.Trim(string(value), "0\x00") == "" {
			return nil
		}
		return value
	}
	net := map[string]int{}
	for _, term := range groupTerm.FindAllSubmatch(value, -1) {
		if term[0][0] == '+' {
			net[string(term[1])]++
		} else {
			net[string(term[2])]--
		}
	}
	maps.DeleteFunc(net, func(_ string, count int) bool { return count == 0 })
	if len(net) == 0 {
		return nil
	}
	return fmt.Append(nil, net)
}

// CompareCoalesced describes how a run with coalescing ends differently from one that forwards every update, if it does.
// The latter stands for Java's, with which [Compare] has compared it record by record.
func CompareCoalesced(t Topology, c Case, everyUpdate, coalesced Answer) (report string) {
	const shown = 5
	want, got := t.finalState(everyUpdate), t.finalState(coalesced)
	if coalesced.Error == "" && slices.Equal(want, got) {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%v\n  with a commit every %d records and a cache of %d bytes:\n", c, c.CommitEvery, c.CacheBytes)
	if coalesced.Error != "" {
		fmt.Fprintf(&out, "    failed at event %d: %s\n", len(coalesced.Trace), coalesced.Error)
	}
	lacking, extra := without(want, got), without(got, want)
	for _, line := range lacking[:min(len(lacking), shown)] {
		fmt.Fprintf(&out, "    lacks %.200s\n", line)
	}
	for _, line := range extra[:min(len(extra), shown)] {
		fmt.Fprintf(&out, "    also has %.200s\n", line)
	}
	return out.String()
}

// without returns the lines that are left when each of the others has cancelled one.
func without(lines, others []string) (left []string) {
	counts := map[string]int{}
	for _, line := range others {
		counts[line]++
	}
	for _, line := range lines {
		counts[line]--
		if counts[line] < 0 {
			left = append(left, line)
		}
	}
	return left
}
