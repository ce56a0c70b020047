package parity

import (
	"slices"
	"strings"
)

// joinReach gives how far before and after a left record its partners may be.
type joinReach func(Sizes) (before, after int64)

// life is how long Java's stores keep a record.
func (reach joinReach) life(s Sizes) int64 {
	before, after := reach(s)
	return before + after + s.Grace
}

// streamJoinAllowances are those of a stream-stream join, whose left side is in-a.
func streamJoinAllowances(reach joinReach, outer bool) []Allowance {
	expires := windowExpiry(reach.life)
	all := []Allowance{changelogHasNoHeaders(), joinSkipsTombstones(), expiryTombstones(expires), expiredWritesNotLogged(expires)}
	if outer {
		all = append(all, unmatchedLeaveOnTime(reach))
	}
	return append(all, joinKeepsPartners(reach))
}

func changelogHasNoHeaders() Allowance {
	return eachEvent("changelog-has-no-headers", func(_ Case, _ int, java, _ *[]Message) {
		for i, m := range *java {
			if m.logged() {
				(*java)[i].Headers = ""
			}
		}
	})
}

// joinSkipsTombstones removes the changelog record that Java writes for an input with no value.
func joinSkipsTombstones() Allowance {
	return eachEvent("join-skips-tombstones", func(c Case, event int, java, ours *[]Message) {
		removeUnmatched(java, *ours, func(m Message) bool { return m.logged() && m.Value == nil && c.Events[event].Input.Value == nil })
	})
}

// joinKeepsPartners applies to a record within reach of one that Java has
// expired too soon: at the very end of its life, or because of a tombstone.
func joinKeepsPartners(reach joinReach) Allowance {
	return partingAt("join-keeps-partners", func(c Case, event int) bool {
		before, after := reach(c.Sizes)
		at, seen := c.Events[event].Input.Time, c.Events[:event+1]
		return slices.ContainsFunc(seen, func(e Event) bool {
			partner, end := e.Input, e.Input.Time+reach.life(c.Sizes)
			return partner.Value != nil && max(at-partner.Time, partner.Time-at) <= max(before, after) &&
				end <= newest(seen, func(m Message) bool { return m.Topic == partner.Topic }) &&
				end >= newest(seen, func(m Message) bool { return m.Topic == partner.Topic && m.complete() })
		})
	})
}

// timeWaitsForUpstream applies to a record within reach of one that has expired by
// the newest time, but not by the progress of in-a, which is repartitioned.
func timeWaitsForUpstream(reach joinReach) Allowance {
	return partingAt("time-waits-for-upstream", func(c Case, event int) bool {
		before, after := reach(c.Sizes)
		at, progress := c.Events[event].Input.Time, newest(c.Events[:event], func(m Message) bool { return m.Topic == "in-a" })
		return slices.ContainsFunc(c.Events[:event], func(e Event) bool {
			end := e.Input.Time + reach.life(c.Sizes)
			return max(at-e.Input.Time, e.Input.Time-at) <= max(before, after) && progress < end && end <= c.newestTime(event)
		})
	})
}

// unmatchedLeaveOnTime lets Millrace emit an unmatched record before Java does, if
// the input shows that its window has closed with no partner. Each may leave once.
func unmatchedLeaveOnTime(reach joinReach) Allowance {
	return Allowance{Name: "unmatched-leave-on-time", adjust: func(c Case, java, ours *Answer) {
		// early has left Millrace and not yet Java; left has left Millrace.
		var early, left []Message
		alike := func(m Message) func(Message) bool {
			return func(other Message) bool {
				other.Headers = m.Headers
				return m.equal(other)
			}
		}
		for i := range c.Events {
			java.Trace[i] = slices.DeleteFunc(java.Trace[i], func(m Message) bool {
				at := slices.IndexFunc(early, alike(m))
				if at >= 0 {
					early = slices.Delete(early, at, at+1)
				}
				return at >= 0
			})
			left = append(left, ours.Trace[i]...)
			removeUnmatched(&ours.Trace[i], java.Trace[i], func(m Message) bool {
				if count(left, alike(m)) > count(closedAlone(c, i, reach), alike(m)) {
					return false
				}
				early = append(early, m)
				return true
			})
		}
	}}
}

func count(messages []Message, test func(Message) bool) (n int) {
	for _, m := range messages {
		if test(m) {
			n++
		}
	}
	return n
}

// closedAlone returns, as outputs, the inputs before an event that have no partner
// there, and whose windows have closed by that event.
func closedAlone(c Case, event int, reach joinReach) (results []Message) {
	now := c.newestTime(event)
	for i, e := range c.Events[:event] {
		in := *e.Input
		back, ahead := reach(c.Sizes)
		value := pair(string(in.Value), "null")
		if in.Topic != "in-a" {
			back, ahead, value = ahead, back, pair("null", string(in.Value))
		}
		alone := in.Value != nil && in.Time+ahead+c.Sizes.Grace < now
		for j, other := range c.Events[:event] {
			p := other.Input
			if p.Topic != in.Topic && p.Value != nil && sameBytes(p.Key, in.Key) && in.Time-back <= p.Time && p.Time <= in.Time+ahead {
				// Two records do not meet if the first has expired.
				alone = alone && c.Events[min(i, j)].Input.Time+reach.life(c.Sizes) <= c.newestTime(max(i, j))
			}
		}
		if alone {
			results = append(results, Message{Topic: "out", Key: in.Key, Value: []byte(value), Time: in.Time})
		}
	}
	return results
}

// foreignKeyKeepsEmptyValues turns a join with an empty value into one with no row.
func foreignKeyKeepsEmptyValues(inner bool) Allowance {
	return eachEvent("foreign-key-keeps-empty-values", func(_ Case, _ int, _, ours *[]Message) {
		for i, m := range *ours {
			if !strings.HasSuffix(string(m.Value), "&") {
				continue
			}
			(*ours)[i].Value = []byte(string(m.Value) + "null")
			if inner {
				(*ours)[i].Value = nil
			}
		}
	})
}

// joinGraceKeepsHistory applies to a record that has left the table's history, and
// that Millrace still joins with a version which was written for its key and time.
func joinGraceKeepsHistory(left bool) Allowance {
	return eachEvent("join-grace-keeps-history", func(c Case, event int, java, ours *[]Message) {
		seen := c.Events[:event+1]
		horizon := newest(seen, func(m Message) bool { return m.Topic == "in-b" }) - history(c.Sizes)
		var kept []Message
		for _, m := range *ours {
			value, row, _ := strings.Cut(string(m.Value), "&")
			written := slices.ContainsFunc(seen, func(e Event) bool {
				in := e.Input
				return in != nil && in.Topic == "in-b" && in.complete() && sameBytes(in.Key, m.Key) && in.Time <= m.Time &&
					string(in.Value) == row
			})
			if m.Time < horizon && written && !slices.ContainsFunc(*java, func(j Message) bool {
				return j.Headers == m.Headers && string(j.Value) != value+"&null"
			}) {
				if !left {
					continue
				}
				m.Value = []byte(value + "&null")
			}
			kept = append(kept, m)
		}
		*ours = kept
	})
}
