package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// playground runs a broker, sends a payment at each tick, and prints what has been paid and counted.
func playground(ctx context.Context, ticks <-chan time.Time, out io.Writer) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	box, err := testutil.StartSandbox(ctx, "playground", "")
	if err != nil {
		return err
	}
	defer box.Close()
	err = box.CreateTopics(ctx, 4, payments.Name(), totals.Name())
	fmt.Fprintf(out, "export MILLRACE_BROKERS=%s\n", box.Brokers())

	reports := time.Tick(500 * time.Millisecond)
	var paid int64
	for err == nil {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-ticks:
			p := Payment{Customer: fmt.Sprint("customer-", paid%7), Cents: 100}
			record := streams.Record[string, Payment]{Key: fmt.Sprint("shop-", paid%9), Value: p}
			err = errors.Join(box.Send(ctx, payments, record), box.Flush(ctx))
			paid += p.Cents
		case <-reports:
			latest := map[string]int64{}
			err = box.Read(ctx, totals, func(r streams.Record[string, int64]) { latest[r.Key] = r.Value })
			if err != nil {
				return err
			}
			var counted int64
			for _, total := range latest {
				counted += total
			}
			fmt.Fprintf(out, "paid %d, counted %d\n", paid, counted)
		}
	}
	return err
}
