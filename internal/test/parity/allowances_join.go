package parity

import (
	"bytes"
	"slices"
	"strings"
)

// allowances returns those of a stream-stream join.
func (j streamJoin) allowances() []Allowance {
	expires := expiry{fromEnd: 12, life: j.life, now: j.newestOfStore}
	all := []Allowance{
		changelogHasNoHeaders(), j.skipsTombstones(), expiryTombstones(expires), expiredWritesNotLogged(expires),
		j.changeRules("join-keeps-partners", joinRules{}, joinRules{keepsPartners: true}),
	}
	if !j.outer[leftSide] {
		return all
	}
	onTime := joinRules{keepsPartners: true, releasesOnTime: true}
	return append(all,
		j.changeRules("unmatched-leave-on-time", joinRules{keepsPartners: true}, onTime),
		j.changeRules("unmatched-wait-for-grace", onTime, millraceJoinRules()))
}

func millraceJoinRules() joinRules {
	return joinRules{keepsPartners: true, releasesOnTime: true, waitsForGrace: true}
}

// changeRules replaces Java's results of an event with those of other rules, if they are exactly those of the first.
func (j streamJoin) changeRules(name string, from, to joinRules) Allowance {
	return Allowance{Name: name, adjust: func(c Case, java, _ *Answer) {
		before, after := j.results(c, from), j.results(c, to)
		for i, written := range java.Trace {
			if sameMessages(only(written, Message.output), before[i]) {
				java.Trace[i] = slices.Concat(after[i], only(written, Message.logged))
			}
		}
	}}
}

// timeWaitsForUpstream lets an inner join have the pairs whose older record has expired by the
// newest time of its side, but not by the progress of in-a, which is repartitioned.
func (j streamJoin) timeWaitsForUpstream() Allowance {
	return Allowance{Name: "time-waits-for-upstream", adjust: func(c Case, java, ours *Answer) {
		for i, possible := range j.results(c, joinRules{keepsPartners: true, waitsForUpstream: true}) {
			take := func(m Message) bool {
				at := slices.IndexFunc(possible, m.equal)
				if at >= 0 {
					possible = slices.Delete(possible, at, at+1)
				}
				return at >= 0
			}
			for _, m := range java.Trace[i] {
				take(m)
			}
			removeUnmatched(&ours.Trace[i], java.Trace[i], take)
		}
	}}
}

// sideOf returns the side whose store a changelog record is of.
func sideOf(logged Message) int {
	if strings.Contains(logged.Topic, "-this-join-store") {
		return leftSide
	}
	return rightSide
}

// newestOfStore returns the newest time that the store of a changelog record has been given.
func (j streamJoin) newestOfStore(c Case, event int, logged Message) int64 {
	return newest(c.Events[:event+1], func(in Message) bool {
		return slices.ContainsFunc(j.arrivals(in), func(a arrival) bool { return a.complete() && a.side == sideOf(logged) })
	})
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

// skipsTombstones removes the changelog record that Java writes for an input with no value.
func (j streamJoin) skipsTombstones() Allowance {
	return eachEvent("join-skips-tombstones", func(c Case, event int, java, ours *[]Message) {
		for _, a := range j.arrivals(*c.Events[event].Input) {
			removeUnmatched(java, *ours, func(m Message) bool {
				return a.Value == nil && m.logged() && m.Value == nil && sideOf(m) == a.side &&
					bytes.HasPrefix(m.Key, windowKey(a.Key, a.Time))
			})
		}
	})
}

// foreignKeyKeepsEmptyValues turns a join with an empty value into one with no row, if in-b has given that row such a value.
func foreignKeyKeepsEmptyValues(inner bool) Allowance {
	return eachEvent("foreign-key-keeps-empty-values", func(c Case, event int, _, ours *[]Message) {
		for i, m := range *ours {
			left, isEmpty := strings.CutSuffix(string(m.Value), "&")
			if !isEmpty || !slices.Contains(valuesOf(c.Events[:event+1], "in-b", letter(left)), "") {
				continue
			}
			(*ours)[i].Value = []byte(pair(left, "null"))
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
