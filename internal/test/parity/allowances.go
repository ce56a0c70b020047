package parity

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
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

// only returns the messages that meet a test.
func only(messages []Message, test func(Message) bool) []Message {
	return slices.DeleteFunc(slices.Clone(messages), func(m Message) bool { return !test(m) })
}

func anyMessage(Message) bool { return true }

// windowKey returns how the keys of a window's records start.
func windowKey(key []byte, start int64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clone(key), uint64(start))
}

// valuesOf returns the values that some events give one key of a topic.
func valuesOf(events []Event, topic, key string) (values []string) {
	for _, e := range events {
		if in := e.Input; in.complete() && in.Topic == topic && string(in.Key) == key {
			values = append(values, string(in.Value))
		}
	}
	return values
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
			sameKey := func(in Message) bool { return sameBytes(in.Key, c.Events[event].Input.Key) }
			j := slices.IndexFunc(*ours, m.sameRow)
			if j < 0 {
				continue
			}
			// A regrouped row has the time of other keys' input, which shows in the delete that Java forwards.
			dated := (*ours)[j].Time
			forwarded := func(out Message) bool { return !out.logged() && sameBytes(out.Key, m.Key) && out.Time == dated }
			if dated <= newest(c.Events[:event+1], sameKey) || slices.ContainsFunc(*java, forwarded) {
				(*java)[i].Time = max(m.Time, dated)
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

// deleteKeepsStoreTime takes out of a probe's reading the rows that have expired only by the time of a delete.
// A window ages from its start, and a session from its end.
func deleteKeepsStoreTime(sessions bool) Allowance {
	return eachEvent("delete-keeps-store-time", func(c Case, event int, _, ours *[]Message) {
		place := func(time int64) int64 {
			if sessions {
				return time
			}
			return time - time%c.Sizes.Size
		}
		seen := c.Events[:event+1]
		byValues, byDeletes := place(newest(seen, Message.complete)), place(newest(seen, Message.keyed))
		expiredInJava := func(place int64) bool {
			return byValues < place+history(c.Sizes) && place+history(c.Sizes) <= byDeletes
		}
		for i, m := range *ours {
			if m.logged() {
				continue
			}
			// A reading is the old value of the record's own row, and then lists of "key@start/end=value".
			parts := strings.Split(string(m.Value), " ")
			if expiredInJava(place(m.Time)) {
				parts[0] = "null"
			}
			for j := 1; j < len(parts); j++ {
				entries := slices.DeleteFunc(strings.Split(parts[j], ","), func(entry string) bool {
					at, ok := placeOfEntry(entry, sessions)
					return ok && expiredInJava(at)
				})
				parts[j] = strings.Join(entries, ",")
			}
			(*ours)[i].Value = []byte(strings.Join(parts, " "))
		}
	})
}

func placeOfEntry(entry string, sessions bool) (place int64, ok bool) {
	_, rest, _ := strings.Cut(entry, "@")
	bounds, _, _ := strings.Cut(rest, "=")
	text, end, _ := strings.Cut(bounds, "/")
	if sessions {
		text = end
	}
	place, err := strconv.ParseInt(text, 10, 64)
	return place, err == nil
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

// cogroupSharesTime removes Java's update of a record's own tumbling window, if only the other input has closed it.
func cogroupSharesTime() Allowance {
	return eachEvent("cogroup-shares-time", func(c Case, event int, java, ours *[]Message) {
		in, seen := *c.Events[event].Input, c.Events[:event]
		start := in.Time - in.Time%c.Sizes.Size
		closes := start + history(c.Sizes)
		ownTime := newest(seen, func(m Message) bool { return m.complete() && m.Topic == in.Topic })
		if in.complete() && ownTime < closes && closes <= newest(seen, Message.complete) {
			removeUnmatched(java, *ours, func(m Message) bool { return bytes.HasPrefix(m.Key, windowKey(in.Key, start)) })
		}
	})
}

// expiry says when a row of a window or session store may have expired.
type expiry struct {
	// fromEnd is how far from its end a changelog key holds the time by which the row ages.
	fromEnd int
	// life is the least time for which the row is kept.
	life func(Sizes) int64
	// now returns the time of a changelog record's store after an event.
	now func(c Case, event int, logged Message) int64
}

// windowExpiry is that of a store whose time is moved only by the inputs that meet a test.
func windowExpiry(movesTime func(Message) bool) expiry {
	now := func(c Case, event int, _ Message) int64 { return newest(c.Events[:event+1], movesTime) }
	return expiry{fromEnd: 12, life: history, now: now}
}

func sessionExpiry(movesTime func(Message) bool) expiry {
	e := windowExpiry(movesTime)
	e.fromEnd = 16
	return e
}

func (e expiry) passed(c Case, event int, m Message) bool {
	return m.logged() && len(m.Key) >= e.fromEnd &&
		int64(binary.BigEndian.Uint64(m.Key[len(m.Key)-e.fromEnd:]))+e.life(c.Sizes) <= e.now(c, event, m)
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
