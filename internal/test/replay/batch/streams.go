package batch

import "slices"

// stateless computes the steps that take a stream's records one by one.
func stateless(s Step, in node) node {
	out := in.stream(nil)
	for _, e := range in.events {
		values := []int64{e.Value}
		switch {
		case s.Op == Filter && !Keeps(e.Value, s.N), s.Op == Branch && BranchOf(e.Value) != s.N:
			values = nil
		case s.Op == MapValues, s.Op == Async:
			values = []int64{Mapped(e.Value)}
		case s.Op == FlatMapValues:
			values = Spread(e.Value)
		case s.Op == Shift, s.Op == Jitter:
			e.Time += s.ShiftOf(e.Value)
		case s.Op == Rekey:
			e.Key = NewKey(e.Key, e.Value, s.N)
			e.path += ">" + e.Key
		}
		for _, value := range values {
			e.Value = value
			out.events = append(out.events, e)
		}
	}
	switch s.Op {
	case Rekey:
		out.rekeyed = true
	case Async:
		out.inOrder = false
	case Shift, Jitter:
		out.loseOrder()
		out.shift += s.Size
		out.forward = out.forward || s.Size+s.After > 0
		out.backward = out.backward || s.Size < 0
	}
	return out
}

// sides returns the events of two inputs, with no path in common.
func sides(left, right []event) []event {
	return slices.Concat(
		onPaths(left, func(_ int, e event) string { return e.path + "<" }),
		onPaths(right, func(_ int, e event) string { return e.path + "^" }))
}

func merge(a, b node) node {
	out := node{timing: a.with(b.timing), shape: AStream, events: sides(a.events, b.events)}
	if !out.inOrder {
		return out
	}
	// A task merges its inputs by timestamp, which fixes the order of each key that it alone has, unless there is a tie.
	out.events = byTime(out.events)
	if !out.rekeyed && !anyPair(out.events, func(a, b event) bool { return a.path != b.path && a.Time == b.Time }) {
		out.events = inKeyOrder(out.events)
	}
	return out
}

// repartition keeps the order of a stream whose keys and size stay the same, as each partition then has one writer.
func repartition(s Step, in node) node {
	out := in.placed()
	out.resized = out.resized || s.N > 0
	if !out.inOrder || out.resized {
		out.loseOrder()
	}
	return out
}

func twins(s Step, a, b event) bool {
	return a.Key == b.Key && a.Value%s.N == b.Value%s.N && max(a.Time-b.Time, b.Time-a.Time) <= s.Size
}

func deduplicate(s Step, in node) node {
	out := in.stream(nil)
	out.except(ofDeduplication(s, in.events))
	for _, e := range in.events {
		if !slices.ContainsFunc(out.events, func(unique event) bool { return twins(s, unique, e) }) {
			out.events = append(out.events, e)
		}
	}
	return out
}

func timers(s Step, in node) node {
	out := in.stream(nil)
	out.holdForTime()
	for _, e := range byTime(in.events) {
		due := s.TimerFor(e.Time)
		i := slices.IndexFunc(out.events, func(sum event) bool { return sum.Key == e.Key && sum.Time == due })
		if i < 0 {
			i = len(out.events)
			out.events = append(out.events, event{Record: Record{Key: e.Key, Time: due}, path: e.Key})
		}
		out.events[i].Value += e.Value
	}
	return out
}
