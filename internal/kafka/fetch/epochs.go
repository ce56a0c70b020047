package fetch

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// epochHistory gives a leader epoch to each position from the reader's to the fetcher's. Unless the
// log is truncated, that epoch ends at or after the position. It is never empty.
type epochHistory []epochStart

// epochStart gives an epoch to the positions past an offset. That offset is the end of the
// previous batch, so a gap left by compaction belongs to the batch that follows it.
type epochStart struct {
	after int64
	epoch record.LeaderEpoch
}

func (h *epochHistory) latest() record.LeaderEpoch { return (*h)[len(*h)-1].epoch }

func (h *epochHistory) add(after int64, epoch record.LeaderEpoch) {
	if epoch != h.latest() {
		*h = append(*h, epochStart{after: after, epoch: epoch})
	}
}

// forgetBefore leaves the epoch of a position first.
func (h *epochHistory) forgetBefore(position int64) {
	for len(*h) > 1 && (*h)[1].after < position {
		*h = (*h)[1:]
	}
}

// checkPositions asks a new leader whether its log holds all that its cursors have fetched. They
// fetch nothing until it has answered.
func (b *broker) checkPositions() {
	f := b.fetcher
	asks, queries := b.unchecked()
	if len(asks) == 0 {
		return
	}
	answers := f.cluster.CheckEpochs(f.ctx, b.connection(), queries)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range asks {
		c := a.cursor
		switch answer := answers[c.TopicPartition]; {
		case a.outdated():
		case answer.Err != nil:
			f.loseLeader(c, answer.Err)
		case answer.Truncated:
			c.fail(&TruncatedError{OutOfRangeError: OutOfRangeError{TopicPartition: c.TopicPartition, Offset: c.next}, At: answer.At})
		default:
			c.route.unchecked = false
		}
	}
}

func (b *broker) unchecked() (asks []ask, queries map[record.TopicPartition]cluster.EpochQuery) {
	b.fetcher.mu.Lock()
	defer b.fetcher.mu.Unlock()
	queries = map[record.TopicPartition]cluster.EpochQuery{}
	for c := range b.fetcher.cursors {
		if c.route == nil || c.route.leader != b || !c.route.unchecked {
			continue
		}
		if _, taken := queries[c.TopicPartition]; taken {
			b.work.Raise() // A second cursor on the partition has the next turn.
			continue
		}
		position := cluster.Position{Offset: c.next, Epoch: c.epochs.latest()}
		queries[c.TopicPartition] = cluster.EpochQuery{Position: position, Leader: c.route.leaderEpoch}
		asks = append(asks, ask{cursor: c, route: c.route})
	}
	return asks, queries
}
