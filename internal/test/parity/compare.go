package parity

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// Allowance is a deliberate difference from Kafka Streams. It counts only if the
// page for people coming from Kafka Streams lists its name.
type Allowance struct {
	Name string
	// adjust takes this one difference out of a pair of traces.
	adjust func(c Case, java, ours *Answer)
	// excused is set if adjust stops comparing some keys. It names those that it accepts at an event.
	excused func(c Case, event int) (keys []string)
}

// Verdict is the outcome of one case.
type Verdict struct {
	// Used names the allowances that the case needed.
	Used []string
	// Uncompared counts Java's records for keys that an allowance had stopped comparing.
	Uncompared int
	// Report describes the first difference that is not allowed. It is empty if there is none.
	Report string
}

func (m Message) equal(other Message) bool {
	return m.Topic == other.Topic && m.Time == other.Time && m.Headers == other.Headers && sameBytes(m.Key, other.Key) &&
		sameBytes(m.Value, other.Value)
}

func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func sameMessages(a, b []Message) bool { return slices.EqualFunc(a, b, Message.equal) }

func (a Answer) records() (count int) {
	for _, written := range a.Trace {
		count += len(written)
	}
	return count
}

func (a Answer) clone() Answer {
	a.Trace = slices.Clone(a.Trace)
	for i := range a.Trace {
		a.Trace[i] = slices.Clone(a.Trace[i])
	}
	return a
}

// firstDifference returns the first event whose results differ, or -1.
func firstDifference(a, b Answer) int {
	for i := range max(len(a.Trace), len(b.Trace)) {
		if i >= min(len(a.Trace), len(b.Trace)) || !sameMessages(a.Trace[i], b.Trace[i]) {
			return i
		}
	}
	return -1
}

// Compare judges the two answers to a case. A failure on either side is a difference.
func Compare(t Topology, c Case, java, ours Answer) (v Verdict) {
	if java.Error != "" || ours.Error != "" {
		return Verdict{Report: describe(c, java, ours)}
	}
	for _, allowance := range t.Allow {
		if firstDifference(java, ours) < 0 {
			break
		}
		javaBefore, oursBefore := java, ours
		java, ours = java.clone(), ours.clone()
		allowance.adjust(c, &java, &ours)
		if firstDifference(java, javaBefore) >= 0 || firstDifference(ours, oursBefore) >= 0 {
			v.Used = append(v.Used, allowance.Name)
		}
		if allowance.excused != nil {
			v.Uncompared += javaBefore.records() - java.records()
		}
	}
	if firstDifference(java, ours) >= 0 {
		v.Report = describe(c, java, ours)
	}
	return v
}

// shownEvents bounds the input in a report.
const shownEvents = 60

func describe(c Case, java, ours Answer) string {
	at := firstDifference(java, ours)
	if at < 0 {
		at = min(len(java.Trace), len(c.Events)-1)
	}
	var out strings.Builder
	fmt.Fprintln(&out, c)
	first := max(0, at+1-shownEvents)
	if first > 0 {
		fmt.Fprintf(&out, "  after %d events:\n", first)
	}
	for i := first; i <= at; i++ {
		if i > 0 && i == c.RestartAt {
			fmt.Fprintln(&out, "  Millrace restarts")
		}
		fmt.Fprintf(&out, "  %v\n", c.Events[i])
	}
	for i, side := range []Answer{java, ours} {
		fmt.Fprintf(&out, "  %s then wrote:\n", []string{"Kafka Streams, less the deliberate differences,", "Millrace"}[i])
		if at < len(side.Trace) {
			for _, m := range side.Trace[at] {
				fmt.Fprintf(&out, "    %v\n", m)
			}
		}
		if side.Error != "" {
			fmt.Fprintf(&out, "    and failed at event %d: %s\n", len(side.Trace), side.Error)
		}
	}
	return out.String()
}
