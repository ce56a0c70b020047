package replay

import (
	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

func pairLeft(left int64, right optional) int64 { return batch.Paired(left, right.Or(batch.Missing)) }

func pairOuter(left, right optional) int64 { return pairLeft(left.Or(batch.Missing), right) }

// refers is [batch.Reference] for a key that may be a sentinel's, which refers to another sentinel.
func refers(s batch.Step) func(string, int64) (string, bool) {
	return func(key string, value int64) (string, bool) {
		switch {
		case !isSentinel(key):
			return batch.Reference(value, s.N)
		case s.Op == batch.JoinGlobal:
			return sentinelRow, true
		}
		return newKey(key, value, s.N), true
	}
}

func joinStream(name string, s batch.Step, left stream, right built) stream {
	inner := s.Join == batch.Inner
	if s.Op == batch.JoinGlobal {
		if inner {
			return left.JoinGlobal(right.global, refers(s), batch.Paired)
		}
		return left.LeftJoinGlobal(right.global, refers(s), pairLeft)
	}
	if s.Op == batch.JoinTable {
		var options []streams.StepOption
		if s.Grace > 0 {
			options = append(options, streams.JoinGrace(millis(s.Grace)))
		}
		if inner {
			return left.JoinTable(name, right.table, batch.Paired, options...)
		}
		return left.LeftJoinTable(name, right.table, pairLeft, options...)
	}
	window := streams.JoinBetween(millis(s.Size), millis(s.After)).WithGrace(millis(s.Grace))
	switch s.Join {
	case batch.Inner:
		return left.Join(name, right.stream, window, batch.Paired)
	case batch.Left:
		return left.LeftJoin(name, right.stream, window, pairLeft)
	}
	return left.OuterJoin(name, right.stream, window, pairOuter)
}

func joinTable(name string, s batch.Step, left, right table) table {
	options := storeOptions(s)
	switch {
	case s.Op == batch.JoinForeign && s.Join == batch.Inner:
		return left.JoinForeign(name, right, refers(s), batch.Paired, options...)
	case s.Op == batch.JoinForeign:
		return left.LeftJoinForeign(name, right, refers(s), pairLeft, options...)
	case s.Join == batch.Inner:
		return left.Join(name, right, batch.Paired, options...)
	case s.Join == batch.Left:
		return left.LeftJoin(name, right, pairLeft, options...)
	}
	return left.OuterJoin(name, right, pairOuter, options...)
}
