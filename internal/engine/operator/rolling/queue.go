package rolling

// entries holds a queue's numbered entries. A missing one is nil.
type entries interface {
	Entry(index int64) (entry []byte, time int64, err error)
	PutEntry(index int64, entry []byte, time int64) error
}

// queue is a window of accumulators that gives their total, in order, with no inverse of merge.
// Each operation reads, merges and writes a constant number of them, whatever the size.
//
// It is a queue of two stacks. In the front, each entry holds the total from itself to the front's
// end. In the back, each holds its own record's accumulator, and backTotal is their total. So the
// window's total is the first entry merged with backTotal.
//
// When the back has grown as long as the front, it becomes part of the front. Rewriting all entries at
// that moment could make one commit of any size. So each later operation rewrites two, which finishes
// before any is needed. This is DABA Lite, by Tangwongsan, Hirzel and Schneider.
//
//	entries          hold the total from their own index to
//	[stored, front)  (evicted, and yet to be deleted)
//	[front, left)    back
//	[left, right)    right; they lack middleTotal, which is the total of [right, back)
//	[right, done)    the next index
//	[done, back)     back
//	[back, end)      the next index
//
// Accumulators are encoded, and nil is the total of none. An entry is missing only after a torn
// commit that went on to evict it, so the replay evicts it too.
type queue struct {
	summary
	entries entries
	merge   func(earlier, later []byte) ([]byte, error)
}

// startAt gives a new queue its first index.
func (q *queue) startAt(index int64) {
	q.stored = index
	q.end = index
	q.evictAll()
}

func (q *queue) size() int64 { return q.end - q.front }

func (q *queue) combine(earlier, later []byte) ([]byte, error) {
	switch {
	case earlier == nil:
		return later, nil
	case later == nil:
		return earlier, nil
	}
	return q.merge(earlier, later)
}

func (q *queue) total() ([]byte, error) {
	first, _, err := q.entries.Entry(q.front)
	if err != nil {
		return nil, err
	}
	return q.combine(first, q.backTotal)
}

func (q *queue) push(accumulator []byte, time int64) (err error) {
	if err := q.entries.PutEntry(q.end, accumulator, time); err != nil {
		return err
	}
	q.end++
	q.newest = time
	q.backTotal, err = q.combine(q.backTotal, accumulator)
	if err != nil {
		return err
	}
	return q.rebalance()
}

// evict removes the first entry of a queue which is not empty.
func (q *queue) evict() error {
	q.front++
	return q.rebalance()
}

// evictAll merges nothing, and so cannot fail.
func (q *queue) evictAll() {
	q.front = q.end
	q.moveAllToFront()
}

// moveAllToFront is for a queue of at most one entry, which is its own total.
func (q *queue) moveAllToFront() {
	q.left, q.right, q.done, q.back = q.end, q.end, q.end, q.end
	q.middleTotal = nil
	q.backTotal = nil
}

// rebalance does one operation's share of the rewriting.
func (q *queue) rebalance() error {
	if q.front == q.back {
		q.moveAllToFront()
		return nil
	}
	if q.left == q.back { // The back is as long as the front.
		q.left = q.front
		q.done = q.end
		q.back = q.end
		q.middleTotal = q.backTotal
		q.backTotal = nil
	}
	if q.left == q.right { // No entry needs rewriting.
		q.left++
		q.right++
		q.done++
		return nil
	}
	return q.rewriteTwo()
}

func (q *queue) rewriteTwo() error {
	if err := q.extend(q.left, q.middleTotal); err != nil {
		return err
	}
	q.left++
	if q.left == q.right {
		q.middleTotal = nil
	}
	q.done--
	if q.done+1 == q.back {
		return nil
	}
	rest, _, err := q.entries.Entry(q.done + 1)
	if err != nil {
		return err
	}
	return q.extend(q.done, rest)
}

// extend merges the total of later entries into one.
func (q *queue) extend(index int64, later []byte) error {
	entry, time, err := q.entries.Entry(index)
	if err != nil {
		return err
	}
	entry, err = q.combine(entry, later)
	if err != nil || entry == nil {
		return err
	}
	return q.entries.PutEntry(index, entry, time)
}
