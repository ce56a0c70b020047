package parity

import "slices"

// partingAt returns an allowance for a difference that leaves the two systems with different state for some keys.
// Excused names the keys whose results may differ at an event. A key whose results then do differ is compared no
// further. All its results before that, and all those of other keys, must still be equal.
//
// The last windowBytes of a result's key hold its window.
func partingAt(name string, windowBytes int, excused func(c Case, event int) (keys []string)) Allowance {
	among := func(keys ...string) func(Message) bool {
		return func(m Message) bool {
			return m.keyed() && len(m.Key) >= windowBytes && slices.Contains(keys, string(m.Key[:len(m.Key)-windowBytes]))
		}
	}
	return Allowance{Name: name, excused: excused, adjust: func(c Case, java, ours *Answer) {
		var parted []string
		for i := range c.Events {
			if !sameMessages(java.Trace[i], ours.Trace[i]) {
				for _, key := range excused(c, i) {
					if !slices.Contains(parted, key) && !sameMessages(only(java.Trace[i], among(key)), only(ours.Trace[i], among(key))) {
						parted = append(parted, key)
					}
				}
			}
			java.Trace[i] = slices.DeleteFunc(java.Trace[i], among(parted...))
			ours.Trace[i] = slices.DeleteFunc(ours.Trace[i], among(parted...))
		}
	}}
}

// versionedInput is a topic that is kept in a versioned store.
type versionedInput struct {
	topic string
	// results returns the keys of the results that depend on one of its rows, given the input so far.
	results func(seen []Event, key string) []string
}

// versionedByKey is an input whose rows give results under their own keys.
func versionedByKey(topic string) versionedInput {
	return versionedInput{topic, func(_ []Event, key string) []string { return []string{key} }}
}

// versionedRegrouped is in-a, whose rows are grouped by their values' letters.
func versionedRegrouped() versionedInput {
	return versionedInput{"in-a", func(seen []Event, key string) (groups []string) {
		for _, value := range valuesOf(seen, "in-a", key) {
			groups = append(groups, letter(value))
		}
		return groups
	}}
}

// versionedForeign is in-b, to whose rows those of in-a refer by their values' letters.
func versionedForeign() versionedInput {
	return versionedInput{"in-b", func(seen []Event, key string) (referrers []string) {
		for _, e := range seen {
			if in := e.Input; in.Topic == "in-a" && in.complete() && letter(string(in.Value)) == key {
				referrers = append(referrers, string(in.Key))
			}
		}
		return referrers
	}}
}

// versionedDeleteIsKept applies to a row once a write is older than a delete which replaced
// a value of the same millisecond. It may show only in a later lookup.
func versionedDeleteIsKept(inputs ...versionedInput) Allowance {
	return partingAt("versioned-delete-is-kept", 0, func(c Case, event int) (keys []string) {
		seen := c.Events[:event+1]
		for _, input := range inputs {
			for _, key := range revivedKeys(seen, input.topic) {
				keys = append(keys, input.results(seen, key)...)
			}
		}
		return keys
	})
}

// revivedKeys returns the keys of a topic for which Java may have taken an old write for the latest.
func revivedKeys(seen []Event, topic string) (keys []string) {
	type version struct {
		key  string
		time int64
	}
	hasValue := map[version]bool{}
	// forgotten holds the time of each key's newest delete that replaced a value.
	forgotten := map[string]int64{}
	for _, e := range seen {
		in := *e.Input
		if in.Topic != topic || !in.keyed() {
			continue
		}
		v := version{string(in.Key), in.Time}
		if in.Time < forgotten[v.key] {
			keys = append(keys, v.key)
		}
		if in.Value == nil && hasValue[v] {
			forgotten[v.key] = max(forgotten[v.key], in.Time)
		}
		hasValue[v] = in.Value != nil
	}
	return keys
}

// closedSessionsStayClosed applies to the key of a record within the gap of one whose session may have closed.
func closedSessionsStayClosed() Allowance {
	return partingAt("closed-sessions-stay-closed", 16, func(c Case, event int) []string {
		in, now := *c.Events[event].Input, newest(c.Events[:event], Message.complete)
		if in.complete() && slices.ContainsFunc(c.Events[:event], func(e Event) bool {
			return e.Input.complete() && e.Input.sameRow(in) && e.Input.Time+history(c.Sizes) < now && in.Time <= e.Input.Time+c.Sizes.Size
		}) {
			return []string{string(in.Key)}
		}
		return nil
	})
}

// suppressOldValue applies when a row that was updated while held is released. It names the
// groups of the two old values: the one last forwarded, and the one before the last update.
func suppressOldValue() Allowance {
	return partingAt("suppress-old-value", 0, func(c Case, event int) (groups []string) {
		held, forwarded := map[string][]Message{}, map[string][]byte{}
		var now int64
		for _, e := range c.Events[:event+1] {
			groups = nil
			in := *e.Input
			if !in.keyed() {
				continue
			}
			now = max(now, in.Time)
			held[string(in.Key)] = append(held[string(in.Key)], in)
			for key, updates := range held {
				if updates[0].Time+c.Sizes.Size > now {
					continue
				}
				last := len(updates) - 1
				if last > 0 {
					groups = appendGroups(groups, forwarded[key], updates[last-1].Value)
				}
				forwarded[key] = updates[last].Value
				delete(held, key)
			}
		}
		return groups
	})
}

func appendGroups(groups []string, values ...[]byte) []string {
	for _, value := range values {
		if value != nil {
			groups = append(groups, letter(string(value)))
		}
	}
	return groups
}
