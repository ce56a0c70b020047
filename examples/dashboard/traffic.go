package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

const (
	customers = 5000
	tick      = 50 * time.Millisecond
	// salesPerTick is the mean, about which the traffic swells and ebbs.
	salesPerTick = 40
)

// products are in order of popularity.
var products = []string{
	"flour", "oats", "wheat", "rye", "spelt", "barley", "bran", "millet", "semolina", "polenta",
	"malt", "buckwheat", "rice", "teff", "sorghum", "emmer",
}

func customer(number int) string { return fmt.Sprintf("customer-%04d", number) }

func sendCustomers(ctx context.Context, box *testutil.Sandbox, t topics) error {
	for i := range customers {
		if err := box.Send(ctx, t.discounts, streams.Record[string, int64]{Key: customer(i), Value: int64(i % 4 * 5)}); err != nil {
			return err
		}
	}
	return box.Flush(ctx)
}

// sendSales sends until ctx ends. A few sales are malformed, or from strangers.
func sendSales(ctx context.Context, box *testutil.Sandbox, t topics) error {
	random := rand.New(rand.NewPCG(1, 2))
	popularity := rand.NewZipf(random, 1.3, 1, uint64(len(products)-1))
	asText := streams.NewTopic(t.sales.Name(), serde.String(), serde.String())
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ticks := 0.0; ; ticks++ {
		for range int(salesPerTick * (1 + 0.3*math.Sin(ticks/60))) {
			var err error
			if key := customer(random.IntN(customers + customers/200)); random.IntN(1000) == 0 {
				err = box.Send(ctx, asText, streams.Record[string, string]{Key: key, Value: `{"product": "rye", "cents": "4.20"}`})
			} else {
				err = box.Send(ctx, t.sales, streams.Record[string, sale]{
					Key: key, Value: sale{Product: products[popularity.Uint64()], Cents: 100 + random.Int64N(900)},
				})
			}
			if err != nil && ctx.Err() == nil {
				return err
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}
