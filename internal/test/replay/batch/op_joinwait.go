package batch

import (
	"errors"
	"slices"
)

// JoinWait is a [JoinTable] whose records wait for Size for their rows.
const JoinWait Op = "JoinWait"

func init() {
	define(JoinWait, definition{signatures: [][]Shape{{AStream, ATable}}, looksUp: true, admit: admitJoinWait, compute: joinWait})
}

func admitJoinWait(s Step, in []node) error {
	switch stream, table := in[0], in[1]; {
	case table.history == 0 || s.Grace > table.history:
		return errors.New("the table has no history, or one shorter than the grace period")
	case !reaches(table, stream):
		return ErrLate
	}
	return nil
}

func joinWait(s Step, in []node) node {
	stream, table := in[0].placed(), in[1]
	out := stream.stream(nil)
	out.except(ofOlderRows(s, stream, table))
	out.holdForTime()
	changes := byKey(table.timeline())
	for _, e := range stream.events {
		out.except(ofLaterRows(out, table, e, changes[e.Key]))
		row, found := firstRow(changes[e.Key], e.Time, e.Time+s.Size)
		if value, ok := s.Join.pair(e.Value, true, row, found); ok {
			e.Value = value
			out.events = append(out.events, e)
		}
	}
	out.events = inAnyOrder(out.events)
	return out
}

// firstRow returns the first value that a key has at any time from first to last. Its changes are in order of time.
func firstRow(changes []event, first, last int64) (int64, bool) {
	for len(changes) > 1 && changes[1].Time <= first {
		changes = changes[1:]
	}
	i := slices.IndexFunc(changes, func(c event) bool { return !c.Deleted && c.Time <= last })
	if i < 0 {
		return 0, false
	}
	return changes[i].Value, true
}
