package parity

import (
	"encoding/binary"
	"slices"
)

// eachEvent returns an allowance that adjusts the results of one event at a time.
func eachEvent(name string, adjust func(c Case, event int, java, ours *[]Message)) Allowance {
	return Allowance{Name: name, adjust: func(c Case, java, ours *Answer) {
		for i := range c.Events {
			adjust(c, i, &java.Trace[i], &ours.Trace[i])
		}
	}}
}

// removeUnmatched removes the messages that meet a test, unless the other side has them too.
func removeUnmatched(from *[]Message, other []Message, test func(Message) bool) {
	other = slices.Clone(other)
	*from = slices.DeleteFunc(*from, func(m Message) bool {
		if i := slices.IndexFunc(other, m.equal); i >= 0 {
			other = slices.Delete(other, i, i+1)
			return false
		}
		return test(m)
	})
}

// partingAt returns an allowance for a difference that leaves the two sides with
// different state. If they first differ at an event that explains it, the
// comparison ends there. All before it must still be equal.
func partingAt(name string, explains func(c Case, event int) bool) Allowance {
	return Allowance{Name: name, explains: explains, adjust: func(c Case, java, ours *Answer) {
		if first := firstDifference(*java, *ours); explains(c, first) {
			java.Trace, ours.Trace = java.Trace[:first], ours.Trace[:first]
		}
	}}
}

func (m Message) sameRow(other Message) bool {
	return m.Topic == other.Topic && sameBytes(m.Key, other.Key)
}

func (m Message) keyed() bool { return m.Key != nil }

func (m Message) complete() bool { return m.Key != nil && m.Value != nil }

// newest returns the largest timestamp of the inputs that meet a test.
func newest(events []Event, test func(Message) bool) (time int64) {
	for _, e := range events {
		if e.Input != nil && test(*e.Input) {
			time = max(time, e.Input.Time)
		}
	}
	return time
}

// newestTime returns the largest timestamp of the input up to an event.
func (c Case) newestTime(event int) int64 {
	return newest(c.Events[:event+1], func(Message) bool { return true })
}

func repartitionKeepsNullKeys() Allowance {
	return eachEvent("repartition-keeps-null-keys", func(_ Case, _ int, java, ours *[]Message) {
		removeUnmatched(ours, *java, func(m Message) bool { return m.Key == nil })
	})
}

// changelogCoalesced keeps the last write to each key in one commit.
func changelogCoalesced() Allowance {
	return eachEvent("changelog-coalesced", func(_ Case, _ int, java, ours *[]Message) {
		for _, side := range []*[]Message{java, ours} {
			var kept []Message
			for i, m := range *side {
				if !m.logged() || !slices.ContainsFunc((*side)[i+1:], m.sameRow) {
					kept = append(kept, m)
				}
			}
			*side = kept
		}
	})
}

func changelogTombstoneTime() Allowance {
	return eachEvent("changelog-tombstone-time", func(c Case, event int, java, ours *[]Message) {
		for i, m := range *java {
			if !m.logged() || m.Value != nil || m.Time != c.Events[event].Input.Time {
				continue
			}
			if j := slices.IndexFunc(*ours, m.sameRow); j >= 0 && (*ours)[j].Time <= c.newestTime(event) {
				(*java)[i].Time = max(m.Time, (*ours)[j].Time)
			}
		}
	})
}

// newRowHasNoOldValue removes the tombstones that Java alone writes for rows that do not exist.
func newRowHasNoOldValue() Allowance {
	return Allowance{Name: "new-row-has-no-old-value", adjust: func(c Case, java, ours *Answer) {
		exists := map[[2]string]bool{}
		row := func(m Message) [2]string { return [2]string{m.Topic, string(m.Key)} }
		for i := range c.Events {
			removeUnmatched(&java.Trace[i], ours.Trace[i], func(m Message) bool { return m.Value == nil && !exists[row(m)] })
			for _, m := range java.Trace[i] {
				exists[row(m)] = m.Value != nil
			}
		}
	}}
}

// versionedDeleteIsKept applies once a write is older than a delete which replaced
// a value of the same millisecond. It may show only in a later lookup.
func versionedDeleteIsKept() Allowance {
	return partingAt("versioned-delete-is-kept", func(c Case, event int) bool {
		type version struct {
			topic, key string
			time       int64
		}
		hasValue := map[version]bool{}
		for i, e := range c.Events[:event] {
			in := *e.Input
			v := version{in.Topic, string(in.Key), in.Time}
			older := func(later Event) bool { return later.Input.sameRow(in) && later.Input.Time < in.Time }
			if in.Key == nil {
				continue
			} else if in.Value == nil && hasValue[v] && slices.ContainsFunc(c.Events[i+1:event+1], older) {
				return true
			}
			hasValue[v] = in.Value != nil
		}
		return false
	})
}

// deleteKeepsStoreTime applies while a row has expired only by the time of a delete.
// A row ages from its input's time, rounded down to a multiple of unit.
func deleteKeepsStoreTime(unit func(Sizes) int64) Allowance {
	return partingAt("delete-keeps-store-time", func(c Case, event int) bool {
		seen := c.Events[:event+1]
		place := func(time int64) int64 { return time - time%unit(c.Sizes) }
		byValues, byDeletes := place(newest(seen, Message.complete)), place(newest(seen, Message.keyed))
		return slices.ContainsFunc(seen, func(e Event) bool {
			end := place(e.Input.Time) + history(c.Sizes)
			return e.Input.keyed() && byValues < end && end <= byDeletes
		})
	})
}

// releasedHeaders ignores the headers of outputs that were held back.
func releasedHeaders() Allowance {
	return eachEvent("released-headers", func(c Case, event int, java, ours *[]Message) {
		for i, m := range (*ours)[:min(len(*java), len(*ours))] {
			if !m.logged() && (m.Headers == "" || m.Headers == c.Events[event].Input.Headers) {
				(*ours)[i].Headers = (*java)[i].Headers
			}
		}
	})
}

func sessionUpdatesKeepHeaders() Allowance {
	return eachEvent("session-updates-keep-headers", func(c Case, event int, java, _ *[]Message) {
		for i, m := range *java {
			if !m.logged() && m.Headers == "" {
				(*java)[i].Headers = c.Events[event].Input.Headers
			}
		}
	})
}

// closedSessionsStayClosed applies to a record within the gap of one whose session may have closed.
func closedSessionsStayClosed() Allowance {
	return partingAt("closed-sessions-stay-closed", func(c Case, event int) bool {
		in, now := *c.Events[event].Input, newest(c.Events[:event], Message.complete)
		return in.complete() && slices.ContainsFunc(c.Events[:event], func(e Event) bool {
			return e.Input.sameRow(in) && e.Input.Time+history(c.Sizes) < now && in.Time <= e.Input.Time+c.Sizes.Size
		})
	})
}

// cogroupSharesTime applies to a record whose tumbling window only the other input has closed.
func cogroupSharesTime() Allowance {
	return partingAt("cogroup-shares-time", func(c Case, event int) bool {
		in, seen := *c.Events[event].Input, c.Events[:event]
		closes := in.Time - in.Time%c.Sizes.Size + history(c.Sizes)
		return newest(seen, func(m Message) bool { return m.complete() && m.Topic == in.Topic }) < closes &&
			closes <= newest(seen, Message.complete)
	})
}

// suppressOldValue applies when a key that was updated while held is released.
func suppressOldValue() Allowance {
	return partingAt("suppress-old-value", func(c Case, event int) (releasesUpdated bool) {
		held := map[string][]int64{}
		for i, e := range c.Events[:event+1] {
			releasesUpdated = false
			if !e.Input.keyed() {
				continue
			}
			held[string(e.Input.Key)] = append(held[string(e.Input.Key)], e.Input.Time)
			for key, times := range held {
				if times[0]+c.Sizes.Size <= newest(c.Events[:i+1], Message.keyed) {
					releasesUpdated = releasesUpdated || len(times) > 1
					delete(held, key)
				}
			}
		}
		return releasesUpdated
	})
}

// expiry says when a row of a window or session store may have expired.
type expiry struct {
	// fromEnd is how far from its end a changelog key holds the time by which the row ages.
	fromEnd int
	// life is the least time for which the row is kept.
	life func(Sizes) int64
}

func windowExpiry(life func(Sizes) int64) expiry { return expiry{fromEnd: 12, life: life} }

func sessionExpiry(life func(Sizes) int64) expiry { return expiry{fromEnd: 16, life: life} }

func (e expiry) passed(c Case, event int, m Message) bool {
	return m.logged() && len(m.Key) >= e.fromEnd &&
		int64(binary.BigEndian.Uint64(m.Key[len(m.Key)-e.fromEnd:]))+e.life(c.Sizes) <= c.newestTime(event)
}

func expiryTombstones(e expiry) Allowance {
	return eachEvent("expiry-tombstones", func(c Case, event int, java, ours *[]Message) {
		removeUnmatched(ours, *java, func(m Message) bool { return m.Value == nil && e.passed(c, event, m) })
	})
}

func expiredWritesNotLogged(e expiry) Allowance {
	return eachEvent("expired-writes-not-logged", func(c Case, event int, java, ours *[]Message) {
		removeUnmatched(java, *ours, func(m Message) bool { return e.passed(c, event, m) })
	})
}
