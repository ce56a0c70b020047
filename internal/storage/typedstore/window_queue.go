package typedstore

import "math"

// noPlace is after the place of every row.
const noPlace = math.MaxInt64

// A cache has a queue for the rows that expire or are evicted next, and one for those that close next.
const (
	expiringQueue = iota
	closingQueue
	queueCount
)

// windowQueue finds the earliest row among all cached keys. It is a min-heap with one item for each key, at or before the
// first row that the queue has not passed. So neither a session that grows nor a later window of the same key costs it anything.
type windowQueue struct {
	// id is the queue's index in each key's queuedAt. An item whose place differs from that is void.
	id    int
	items []queuedKey
	// passed, if set, is told of each key that has no row left for the queue.
	passed func(*KeyWindows)
}

type queuedKey struct {
	place int64
	key   *KeyWindows
}

// add notes that a key has a row at a place.
func (q *windowQueue) add(k *KeyWindows, place int64) {
	if place < k.queuedAt[q.id] {
		k.queuedAt[q.id] = place
		q.push(queuedKey{place, k})
	}
}

// first passes over the rows before from, for good. It returns the key and the place of the earliest other row, or nil and noPlace.
func (q *windowQueue) first(from int64) (*KeyWindows, int64) {
	for len(q.items) > 0 {
		top := q.items[0]
		k := top.key
		if k.queuedAt[q.id] != top.place {
			q.pop()
			continue
		}
		i := k.Search(max(from, top.place))
		if i < len(k.rows) && k.rows[i].place == top.place {
			return k, top.place
		}
		q.moveFirst(i)
	}
	return nil, noPlace
}

// moveFirst passes over the first key's rows before index i.
func (q *windowQueue) moveFirst(i int) {
	k := q.items[0].key
	if i < len(k.rows) {
		k.queuedAt[q.id] = k.rows[i].place
		q.siftDown(queuedKey{k.rows[i].place, k})
		return
	}
	q.removeFirst()
	if q.passed != nil {
		q.passed(k)
	}
}

// removeFirst takes the first key out of the queue.
func (q *windowQueue) removeFirst() {
	q.items[0].key.queuedAt[q.id] = noPlace
	q.pop()
}

// tidy drops the void and the repeated items, if they outnumber the keys.
func (q *windowQueue) tidy(keys int) {
	if len(q.items) <= 2*keys {
		return
	}
	var kept []queuedKey
	for _, item := range q.items {
		if item.key.queuedAt[q.id] == item.place {
			item.key.queuedAt[q.id] = noPlace
			kept = append(kept, item)
		}
	}
	q.items = nil
	for _, item := range kept {
		q.add(item.key, item.place)
	}
}

func (q *windowQueue) push(item queuedKey) {
	i := len(q.items)
	q.items = append(q.items, item)
	for ; i > 0 && q.items[(i-1)/2].place > item.place; i = (i - 1) / 2 {
		q.items[i] = q.items[(i-1)/2]
	}
	q.items[i] = item
}

func (q *windowQueue) pop() {
	left := len(q.items) - 1
	last := q.items[left]
	q.items[left] = queuedKey{}
	q.items = q.items[:left]
	if left > 0 {
		q.siftDown(last)
	}
}

// siftDown replaces the first item.
func (q *windowQueue) siftDown(item queuedKey) {
	items, i := q.items, 0
	for child := 1; child < len(items); child = 2*i + 1 {
		if child+1 < len(items) && items[child+1].place < items[child].place {
			child++
		}
		if items[child].place >= item.place {
			break
		}
		items[i] = items[child]
		i = child
	}
	items[i] = item
}
