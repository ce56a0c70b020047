package bench

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/test/bench/subject"
)

// lookups fills a table, and then a stream that is joined with it.
func lookups(records, rows, rowSize int) func(*input) {
	return func(in *input) {
		in.fillTable(rows, rowSize)
		in.look(in.part(records))
	}
}

// restored fills a table, whose look-ups the harness adds for each round.
func restored(rows, rowSize int) func(*input) {
	return func(in *input) { in.fillTable(in.part(rows), rowSize) }
}

// fillTable writes its rows in no order, as in a real changelog. Ascending keys would spare a store most of its compaction.
func (in *input) fillTable(rows, rowSize int) {
	for _, k := range in.random.Perm(rows) {
		in.send(in.other, key(k), text(k, rowSize), 0)
	}
	in.look = func(count int) {
		for i := range count {
			k, v := in.random.IntN(rows), event(i)
			in.send(in.main, key(k), v, time.Second)
			in.want.add([]byte(key(k)), []byte(subject.Pair(v, text(k, rowSize))))
		}
	}
}

func pairKey(k int) string { return text(k, 22) }

// pairs sends a record every millisecond on each side. Its one partner is up to two seconds later.
func pairs(all int) func(*input) {
	const shuffled = 1000
	return func(in *input) {
		count := in.part(all)
		for first := 0; first < count; first += shuffled {
			for i, j := range in.random.Perm(min(shuffled, count-first)) {
				left, right, at := first+i, first+j, time.Duration(first+i)*time.Millisecond
				in.send(in.main, pairKey(left), event(left), at)
				in.send(in.other, pairKey(right), event(count+right), at+time.Second)
				in.want.add([]byte(pairKey(left)), []byte(subject.Pair(event(left), event(count+left))))
			}
		}
	}
}

// distantPairs spreads records of 500 bytes over five times the long join's
// window. Each has one partner, at any time in the window that follows it.
func distantPairs(all int) func(*input) {
	type partner struct {
		pair int
		at   time.Duration
	}
	value := func(i int) string { return event(5*i) + event(5*i+1) + event(5*i+2) + event(5*i+3) + event(5*i+4) }
	return func(in *input) {
		partners := make([]partner, in.part(all))
		for i := range partners {
			at := 5 * subject.LongJoinWindow / time.Duration(all) * time.Duration(i)
			in.send(in.main, pairKey(i), value(i), at)
			partners[i] = partner{pair: i, at: at + in.upTo(subject.LongJoinWindow)}
		}
		slices.SortFunc(partners, func(a, b partner) int { return cmp.Compare(a.at, b.at) })
		for _, p := range partners {
			right := value(all + p.pair)
			in.send(in.other, pairKey(p.pair), right, p.at)
			in.want.add([]byte(pairKey(p.pair)), []byte(subject.Pair(value(p.pair), right)))
		}
	}
}
