package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// A cursor that opens or empties must wait for the request in flight, so brokers
// hold one only briefly, and more briefly if a full cursor was left out of it.
const (
	longWaitMillis  = 100
	shortWaitMillis = 10

	// A request for records that are known to exist is answered as soon as they are read, so it can
	// allow far longer. It must: before Kafka 3.8 the wait also bounds a read from tiered storage
	// (KAFKA-15776). The allowance doubles whenever it brings nothing.
	firstReadMillis   = 500
	longestReadMillis = 8000

	// The sizes asked of the partitions are what bound a response. When this limit
	// cuts one short, kfake leaves out its aborted transactions.
	largestResponse = 50 << 20

	// A broker has few sessions to give, and for fewer partitions than this one saves little.
	fewestInSession     = 4
	closeSessionTimeout = 100 * time.Millisecond
)

// broker fetches for the cursors that are routed to one Kafka broker, a request at a time.
type broker struct {
	fetcher *Fetcher
	id      int32
	work    wake.Signal

	// Only the broker's goroutine uses these.
	session    session
	readMillis int32

	// followers is guarded by the fetcher's lock.
	followers followers
}

// broker returns the broker of a node id, which it starts if need be. The caller holds the lock.
func (f *Fetcher) broker(id int32) *broker {
	if f.brokers[id] == nil {
		b := &broker{fetcher: f, id: id, work: wake.New(), readMillis: firstReadMillis, followers: followers{endsWanted: wake.New()}}
		f.brokers[id] = b
		f.loops.Go(b.run)
		f.loops.Go(b.pollFull)
	}
	return f.brokers[id]
}

func (b *broker) connection() kmsg.Requestor { return b.fetcher.cluster.Client.Broker(int(b.id)) }

// ask is a cursor in a request.
type ask struct {
	cursor *Cursor
	route  *route
}

// outdated reports whether the cursor has moved, failed or closed since it was asked for.
func (a ask) outdated() bool { return a.cursor.route != a.route }

// plan is one fetch. Asks and wants go in pairs.
type plan struct {
	asks       []ask
	wants      []want
	waitMillis int32
	rack       string
	// behind says that the broker is known to have records for some cursor.
	behind bool
}

func (b *broker) run() {
	f := b.fetcher
	defer b.closeSession()
	var backoff cluster.Backoff
	for f.ctx.Err() == nil {
		b.checkPositions()
		p := b.plan()
		if len(p.asks) == 0 {
			b.work.Wait(f.ctx)
		} else if err := b.fetch(p); err != nil {
			_ = backoff.Wait(f.ctx, f.cluster.Logger, fmt.Sprintf("fetch from broker %d", b.id), err)
		} else {
			backoff = cluster.Backoff{}
		}
	}
}

func (b *broker) plan() plan {
	f := b.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	p := plan{waitMillis: longWaitMillis, rack: b.rackToOffer()}
	var cursors []*Cursor
	for c := range f.cursors {
		switch {
		case c.route == nil || c.route.replica != b || c.route.unchecked:
		case !f.hasRoom(c):
			p.waitMillis = shortWaitMillis
		default:
			cursors = append(cursors, c)
		}
	}
	slices.SortFunc(cursors, func(a, b *Cursor) int { return cmp.Compare(a.served, b.served) })
	room := len(f.cursors) * f.fetchSize()
	// Two cursors may be on one partition, as a global table and a stream are, and then they take turns.
	asked := make(map[record.TopicPartition]bool, len(cursors))
	for _, c := range cursors {
		if c.observed.End < 0 {
			p.waitMillis = 0 // A task waits to hear even that there is nothing.
		}
		if room <= 0 || asked[c.TopicPartition] {
			p.waitMillis = min(p.waitMillis, shortWaitMillis)
			continue
		}
		asked[c.TopicPartition] = true
		size := min(sizeToAsk(f.fetchSize(), c.need), largestResponse)
		room -= size
		p.add(c, size)
	}
	if p.behind {
		p.waitMillis = b.readMillis
	}
	return p
}

func (p *plan) add(c *Cursor, size int) {
	behind := c.next < c.route.replicaEnd
	p.behind = p.behind || behind
	p.asks = append(p.asks, ask{cursor: c, route: c.route})
	p.wants = append(p.wants, want{
		key:    partitionKey{topicKey{name: c.Topic, id: c.route.topicID}, c.Partition},
		offset: c.next, leaderEpoch: c.route.leaderEpoch.Wire(), maxBytes: int32(size), repeat: behind,
	})
}

func newRequest() *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID = -1
	request.IsolationLevel = 1
	request.MinBytes = 1
	request.MaxBytes = largestResponse
	return request
}

// fetch carries out a plan. It returns an error if the whole request has failed.
func (b *broker) fetch(p plan) error {
	f := b.fetcher
	request := newRequest()
	request.MaxWaitMillis = p.waitMillis
	request.Rack = p.rack
	b.session.fill(request, p.wants, len(p.wants) >= fewestInSession && !f.sessionless)
	var sent kmsg.Request = request
	if slices.ContainsFunc(p.wants, func(w want) bool { return w.key.id == noID }) {
		sent = byName{request}
	}
	askedAt := time.Now()
	reply, err := b.connection().Request(f.ctx, sent)
	response, _ := reply.(*kmsg.FetchResponse)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return b.failAll(p.asks, err, b.session.restart(err))
	}
	answers := b.session.read(response, p.wants)
	filled := detachRecords(answers)
	if p.behind && filled == 0 {
		b.readMillis = min(2*b.readMillis, longestReadMillis)
	} else if !p.behind {
		b.readMillis = firstReadMillis
	}
	b.deliver(p.asks, answers, askedAt)
	return nil
}

// byName holds a fetch to the last version that names its topics. Later ones have only their ids.
type byName struct{ *kmsg.FetchRequest }

func (byName) MaxVersion() int16 { return 12 }

// Timeout and SetTimeout make it a [kmsg.TimeoutRequest], so that the client allows for the wait.
func (r byName) Timeout() int32 { return r.MaxWaitMillis }

func (r byName) SetTimeout(millis int32) { r.MaxWaitMillis = millis }

// detachRecords keeps one slow partition from holding the whole response in memory.
// It returns how many answers have records.
func detachRecords(answers []*answer) int {
	var filled []*answer
	for _, a := range answers {
		if a != nil && len(a.RecordBatches) > 0 {
			filled = append(filled, a)
		}
	}
	for i := 0; len(filled) > 1 && i < len(filled); i++ {
		filled[i].RecordBatches = bytes.Clone(filled[i].RecordBatches)
	}
	return len(filled)
}

// failAll hands out the error of a whole request. One that is the session's says nothing of the leaders.
func (b *broker) failAll(asks []ask, err error, ofSession bool) error {
	b.fetcher.mu.Lock()
	defer b.fetcher.mu.Unlock()
	for _, a := range asks {
		switch {
		case a.outdated():
		case ofSession:
			a.cursor.obstacle = err
		default:
			b.refuse(a.cursor, err)
		}
	}
	return err
}

var errNoAnswer = errors.New("the broker's answers leave it out, as they do while a fetch quota is exceeded")

// deliver hands out a response.
func (b *broker) deliver(asks []ask, answers []*answer, askedAt time.Time) {
	f := b.fetcher
	now := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, a := range asks {
		switch c, answer := a.cursor, answers[i]; {
		case a.outdated():
		case answer == nil:
			c.obstacle = errNoAnswer
		case answer.ErrorCode != 0:
			b.refuse(c, kerr.ErrorForCode(answer.ErrorCode))
		default:
			f.accept(c, answer, askedAt, now)
			b.reroute(c, answer.PreferredReadReplica, now)
		}
	}
}

// refuse deals with a cursor's error.
func (b *broker) refuse(c *Cursor, err error) {
	switch {
	case c.route.atFollower(): // Only the leader's word counts, even on what is out of range.
		c.abandonFollower(err)
	case errors.Is(err, kerr.OffsetOutOfRange):
		c.fail(&OutOfRangeError{TopicPartition: c.TopicPartition, Offset: c.next})
	default:
		b.fetcher.loseLeader(c, err)
	}
}

// closeSession gives the broker its slot back. It would otherwise keep it until it needs the room.
func (b *broker) closeSession() {
	if b.session.id == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeSessionTimeout)
	defer cancel()
	request := newRequest()
	request.SessionID = b.session.id
	request.SessionEpoch = noSession
	_, _ = request.RequestWith(ctx, b.connection())
}
