package audit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	accounts = 100
	// tick is the time between two batches of entries, on the wall and in event time.
	tick = 200 * time.Millisecond
	// One payment in so many is never approved, and must never be posted.
	declineOneIn = 20
)

// feed makes entries. Those of one batch have the same time.
type feed struct {
	random   *rand.Rand
	now      time.Time
	payments int
	entries  int
	// approvals holds the ids to approve in each of the coming batches.
	approvals [][]int
}

func (f *feed) entry(format string, args ...any) *kgo.Record {
	f.entries++
	return &kgo.Record{
		Topic:     Entries,
		Partition: int32(f.entries % partitions),
		Key:       []byte("till"),
		Value:     fmt.Appendf(nil, format, args...),
		Timestamp: f.now,
	}
}

func (f *feed) pay(account int) *kgo.Record {
	f.payments++
	return f.entry("pay %d account-%d %d", f.payments, account, 1+f.random.IntN(1_000_000_000))
}

func (f *feed) batch(payments int) (records []*kgo.Record) {
	f.now = f.now.Add(tick)
	for range payments {
		records = append(records, f.pay(f.random.IntN(accounts)))
		if delay := f.random.IntN(len(f.approvals)); f.random.IntN(declineOneIn) > 0 {
			f.approvals[delay] = append(f.approvals[delay], f.payments)
		}
	}
	for _, id := range f.approvals[0] {
		records = append(records, f.entry("approve %d", id))
	}
	f.approvals = append(f.approvals[1:], nil)
	return records
}

// closing posts to every account, much later. That ends every earlier period, and
// makes the application show each balance that it holds.
func (f *feed) closing() (records []*kgo.Record) {
	f.now = f.now.Add(5 * Period)
	for account := range accounts {
		records = append(records, f.pay(account), f.entry("approve %d", f.payments))
	}
	return records
}

// Feed writes so many payments a second until stop is closed, and then the closing
// entries. It returns the number of entries. Each batch is acknowledged before the
// next is sent, so no entry is late by more than one batch.
func (a *Auditor) Feed(ctx context.Context, seed uint64, rate int, stop <-chan struct{}) (int, error) {
	f := &feed{random: rand.New(rand.NewPCG(seed, 0)), now: time.Now(), approvals: make([][]int, ApprovalWithin/tick+1)}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for closed := false; !closed; {
		var records []*kgo.Record
		select {
		case <-ticker.C:
			records = f.batch(rate / int(time.Second/tick))
		case <-stop:
			records = f.closing()
			closed = true
		}
		if err := a.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return 0, fmt.Errorf("write the input: %w", err)
		}
	}
	return f.entries, nil
}
