package streams_test

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// ledger adds each amount to a balance, which must never happen twice. Its lock stands for a database's transaction.
type ledger struct {
	mu        sync.Mutex
	balances  map[string]int64
	positions map[streams.SinkPartition]streams.SinkPosition
	fences    map[streams.SinkPartition]int
}

func (l *ledger) Positions(_ context.Context, application, name string) (map[streams.SinkPartition]streams.SinkPosition, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := map[streams.SinkPartition]streams.SinkPosition{}
	for partition, position := range l.positions {
		if partition.Application == application && partition.Name == name {
			found[partition] = position
		}
	}
	return found, nil
}

func (l *ledger) Open(_ context.Context, partition streams.SinkPartition) (streams.SinkWriter[string, int64], streams.SinkPosition, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fences[partition]++
	return ledgerWriter{ledger: l, partition: partition, fence: l.fences[partition]}, l.positions[partition], nil
}

type ledgerWriter struct {
	ledger    *ledger
	partition streams.SinkPartition
	fence     int
}

func (w ledgerWriter) Write(_ context.Context, batch streams.SinkBatch[string, int64]) error {
	l := w.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fences[w.partition] != w.fence || l.positions[w.partition].Offset != batch.From {
		return serde.Retryable(errors.New("the partition has another writer"))
	}
	for _, r := range batch.Records {
		if r.Value <= 0 {
			return streams.Refused(fmt.Errorf("%d is not a deposit", r.Value))
		}
	}
	for _, r := range batch.Records {
		l.balances[r.Key] += r.Value
	}
	l.positions[w.partition] = batch.Next
	return nil
}

func (ledgerWriter) Close() {}

func ExampleSink() {
	deposits := streams.NewTopic("deposits", serde.String(), serde.Int64())
	refused := streams.NewTopic("refused-deposits", serde.String(), serde.Int64())
	accounts := &ledger{
		balances:  map[string]int64{},
		positions: map[streams.SinkPartition]streams.SinkPosition{},
		fences:    map[streams.SinkPartition]int{},
	}

	b := streams.NewBuilder(streams.OnProduceError(streams.DeadLetter("refused-deposits")))
	b.Stream(deposits).ToSink("ledger", accounts)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	d.Pipe(deposits, "savings", 100)
	d.Pipe(deposits, "savings", -7)
	d.Restart()
	d.Pipe(deposits, "savings", 20)
	fmt.Println("balance:", accounts.balances["savings"])
	fmt.Println("refused:", d.Read(refused)[0].Value)
	// Output:
	// balance: 120
	// refused: -7
}
