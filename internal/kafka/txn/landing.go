package txn

import "slices"

// landing is the offsets that the broker gave one task's records for a topic.
// It has a meaning only for topics of which the task writes one partition.
type landing struct {
	written bool
	// first is the first record's offset, or -1 if the broker did not say. End is the offset after the last.
	first, end int64
	// rewound says that the record at rewoundTo got an offset that was not past the one before it.
	rewound   bool
	rewoundTo int64
}

func (l *landing) add(offset int64) {
	switch {
	case !l.written:
		l.written = true
		l.first = offset
	case offset >= 0 && offset < l.end:
		l.rewound = true
		l.rewoundTo = offset
	}
	l.end = offset + 1
}

// truncation returns an offset that has been given out twice, in a log that had reached an end before these records.
func (l *landing) truncation(endBefore int64) (at int64, truncated bool) {
	if l.first >= 0 && l.first < endBefore {
		return l.first, true
	}
	return l.rewoundTo, l.rewound
}

// landing returns where the records for a topic are, once they are written.
func (r *Records) landing(topic string) landing {
	if i := slices.Index(r.topics, topic); i >= 0 {
		return r.landings[i]
	}
	return landing{}
}
