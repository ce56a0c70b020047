package txn

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// unanswered counts one client's requests that act on a transaction and have had no answer.
//
// Under the first transaction protocol, such a request names its producer's epoch but not its transaction. The client resends it
// when a connection breaks, and the first copy may still arrive. During the next transaction it would commit a part of it
// (KAFKA-17754), or put its offsets back. A record batch needs no such care, since it has a sequence number.
type unanswered struct {
	// count includes offsetCommits.
	count, offsetCommits atomic.Int64
}

func (u *unanswered) add(key int16, requests int64) {
	if actsOnTransaction(key) {
		u.count.Add(requests)
	}
	if kmsg.Key(key) == kmsg.TxnOffsetCommit {
		u.offsetCommits.Add(requests)
	}
}

func actsOnTransaction(key int16) bool {
	switch kmsg.Key(key) {
	case kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn:
		return true
	}
	return false
}

// OnBrokerWrite implements kgo.HookBrokerWrite. A write that failed counts too, as all of it may have left.
func (u *unanswered) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	u.add(key, 1)
}

// OnBrokerRead implements kgo.HookBrokerRead.
func (u *unanswered) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if err == nil {
		u.add(key, -1)
	}
}

// mayStillArrive reports whether a broker may yet receive such a request.
func (u *unanswered) mayStillArrive() bool { return u.count.Load() > 0 }

// offsetsMayStillArrive is mayStillArrive for TxnOffsetCommit alone.
func (u *unanswered) offsetsMayStillArrive() bool { return u.offsetCommits.Load() > 0 }
