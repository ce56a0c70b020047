package fetch

import "time"

// fullPause is how old the end of a cursor with a full buffer may get.
const fullPause = time.Second

// pollFull lists the ends of this leader's cursors whose buffers are full, until the fetcher closes.
// Those are in no fetch, so their lag would seem to stop growing just when their readers are furthest behind.
func (b *broker) pollFull() {
	f := b.fetcher
	ticker := time.NewTicker(fullPause)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-f.ctx.Done():
			return
		}
		if asks := b.full(); len(asks) > 0 {
			b.noteListed(asks, b.listEnds(asks, lastStableOffset))
		}
	}
}

func (b *broker) full() (asks []ask) {
	f := b.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	for c := range f.cursors {
		if c.route != nil && c.route.leader == b && !f.hasRoom(c) && time.Since(c.observedAt) >= fullPause {
			asks = append(asks, ask{cursor: c, route: c.route})
		}
	}
	return asks
}

// noteListed has a cursor whose leader did not answer look for it again, since no fetch will find that it has moved.
func (b *broker) noteListed(asks []ask, ends listedEnds) {
	b.fetcher.mu.Lock()
	defer b.fetcher.mu.Unlock()
	for _, a := range asks {
		switch tp := a.cursor.TopicPartition; {
		case a.outdated() || b.fetcher.hasRoom(a.cursor):
		case ends.errs[tp] != nil:
			b.fetcher.loseLeader(a.cursor, ends.errs[tp])
		default:
			a.cursor.observed.Listed = ends.offsets[tp]
		}
	}
}
