package bounded_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random histories")
	seedCount = flag.Uint64("seeds", 2, "how many random histories to run")
)

const (
	shopPartitions = 3
	// shopSeconds is the length of a history, which has one record a second.
	shopSeconds = 300
)

// shop has sales of products, by customer, and the products' changing prices. Its topology has
// every way for a record to be on its way: two stages of windows, a lookup behind a repartition,
// a slow call, and the round trip of a foreign-key join.
type shop struct {
	*apptest.Site
	prices, owed string
	records      []*kgo.Record
}

func newShop(t *testing.T, random *rand.Rand) *shop {
	s := &shop{Site: apptest.NewSite(t, shopPartitions)}
	s.prices, s.owed = s.Topic("prices", shopPartitions), s.Topic("owed", shopPartitions)
	for at := range shopSeconds {
		product := fmt.Sprint("p", random.IntN(5))
		r := dated(s.In, 0, fmt.Sprint("c", random.IntN(12)), product, at)
		if random.IntN(4) == 0 {
			r = dated(s.prices, 0, product, fmt.Sprint("$", random.IntN(3)), at)
		}
		r.Partition = record.Partition(r.Key, shopPartitions)
		s.records = append(s.records, r)
	}
	send(s.Site, s.records...)
	return s
}

func (s *shop) topology() *streams.Topology {
	return build(s.T, func(b *streams.Builder) {
		sales := b.Stream(text(s.In))
		prices := b.Table("prices", text(s.prices), streams.Versioned(time.Hour))
		priced := sales.SelectKey(func(_, product string) string { return product }).
			LeftJoinTable("priced", prices, func(_ string, price streams.Optional[string]) string { return price.Or("free") }).
			MapValuesAsync("checked", func(_ context.Context, _, price string) (string, error) { return price, nil })
		perPrice := countByValue("per-price", priced, 10*time.Second)
		perPrice.To(text(s.Out))
		countByValue("per-count", perPrice, time.Minute).To(text(s.Out))
		sales.ToTable("last-bought").
			JoinForeign("owed", prices.ToStream().Repartition("copied").ToTable("current"),
				func(_, product string) (string, bool) { return product, true }, func(_, price string) string { return price }).
			ToStream().To(text(s.owed))
	})
}

// unbroken computes, with no engine, what one run over the records before a second gives if it closes its windows.
func (s *shop) unbroken(before int) (windows []string, owed map[string]string) {
	type window struct {
		key   string
		start int
	}
	prices, lastBought, perPrice := map[string]string{}, map[string]string{}, map[window]int{}
	for at, r := range s.records[:before] {
		if r.Topic == s.prices {
			prices[string(r.Key)] = string(r.Value)
			continue
		}
		lastBought[string(r.Key)] = string(r.Value)
		price, known := prices[string(r.Value)]
		if !known {
			price = "free"
		}
		perPrice[window{price, at / 10 * 10}]++
	}
	perCount := map[window]int{}
	for w, count := range perPrice {
		perCount[window{fmt.Sprint(count), w.start / 60 * 60}]++
	}
	for _, counts := range []map[window]int{perPrice, perCount} {
		for w, count := range counts {
			windows = append(windows, fmt.Sprintf("%s@%d=%d", w.key, w.start, count))
		}
	}
	slices.Sort(windows)
	owed = map[string]string{}
	for customer, product := range lastBought {
		if price, known := prices[product]; known {
			owed[customer] = price
		}
	}
	return windows, owed
}

// offsetsAt returns the bound that takes the records before a second.
func (s *shop) offsetsAt(before int) map[string]map[int32]int64 {
	offsets := map[string]map[int32]int64{s.In: {}, s.prices: {}}
	for _, partitions := range offsets {
		for partition := range int32(shopPartitions) {
			partitions[partition] = 0
		}
	}
	for _, r := range s.records[:before] {
		offsets[r.Topic][r.Partition]++
	}
	return offsets
}

// runTo reaches a bound with one instance or two, of which one may be killed on the way.
func (s *shop) runTo(random *rand.Rand, options ...streams.Option) {
	options = append(options, streams.InputIdleAfter(200*time.Millisecond), streams.SessionTimeout(kafkatest.ShortSession))
	switch random.IntN(4) {
	case 0:
		first, second := s.Start(s.topology(), options...), s.Start(s.topology(), options...)
		finish(s.T, first)
		finish(s.T, second)
	case 1:
		// Its successor has its name, and so takes its place without waiting for its session to end.
		options = append(options, streams.InstanceID("only"), streams.ShutdownTimeout(300*time.Millisecond))
		victim := s.StartTapped(s.topology(), options...)
		commits := 1 + random.Int64N(12)
		kafkatest.Eventually(s.T, "some commits", func() bool {
			status := victim.Status()
			return status.Commits.Succeeded >= commits || status.Bound.Drained
		})
		victim.Crash()
		finish(s.T, s.Start(s.topology(), append(options, streams.ShutdownTimeout(20*time.Second))...))
	default:
		finish(s.T, s.Start(s.topology(), options...))
	}
}

func TestStoppingAtBoundsAndGoingOnEqualsAnUnbrokenRun(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := newShop(t, random)
			want, wantOwed := s.unbroken(shopSeconds)
			stops := []int{random.IntN(shopSeconds), random.IntN(shopSeconds)}
			slices.Sort(stops)
			for _, stop := range stops {
				forms := []streams.Option{streams.StopAtTime(second(stop)), streams.StopAtOffsets(s.offsetsAt(stop))}
				s.runTo(random, forms[random.IntN(len(forms))])
				s.wantStoppedAt(stop, want)
			}
			s.runTo(random, streams.StopAtEnd(), streams.CloseWindowsAtStop())
			apptest.Equal(t, results(s.Site, s.Out), want)
			apptest.Equal(t, rows(s.Site, s.owed), wantOwed)
		})
	}
}

// wantStoppedAt checks that exactly the records before a second have been processed, and that no window has left incomplete.
func (s *shop) wantStoppedAt(stop int, final []string) {
	s.T.Helper()
	for topic, partitions := range s.offsetsAt(stop) {
		for partition, offset := range partitions {
			apptest.Equal(s.T, s.Committed(topic, partition), offset)
		}
	}
	_, owed := s.unbroken(stop)
	apptest.Equal(s.T, rows(s.Site, s.owed), owed)
	for _, result := range results(s.Site, s.Out) {
		if !slices.Contains(final, result) {
			s.T.Fatalf("at second %d, %s has left, which an unbroken run does not give", stop, result)
		}
	}
}
