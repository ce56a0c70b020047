package streams_test

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/streams"
)

type (
	textContext   = streams.ProcessorContext[string, string]
	textProcessor = streams.Processor[string, string]
)

// stampedText makes a record dated ms after 1970.
func stampedText(key, value string, ms int64) text {
	return text{Key: key, Value: value, Time: time.UnixMilli(ms)}
}

// stampedPairs writes records as "key=value@ms".
func stampedPairs[K, V any](records []streams.Record[K, V]) (out []string) {
	for i, pair := range pairs(records) {
		out = append(out, fmt.Sprintf("%s@%d", pair, records[i].Time.UnixMilli()))
	}
	return out
}

func ignoreText(context.Context, text) error { return nil }

// countingProcessor forwards each record with the number that its key has had.
func countingProcessor(counts streams.KeyValueStore[string, int64]) func(*textContext) (textProcessor, error) {
	return func(p *textContext) (textProcessor, error) {
		store := p.KeyValue(counts)
		return func(_ context.Context, r text) error {
			count, _, err := store.Get(r.Key)
			if err != nil {
				return err
			}
			if err := store.Put(r.Key, count+1); err != nil {
				return err
			}
			return p.Forward(text{Key: r.Key, NullKey: r.NullKey, Value: fmt.Sprint(count + 1)})
		}, nil
	}
}

// startFailure is a testutil.TB that turns the driver's failure into an error.
type startFailure struct{}

func (startFailure) Helper()                           {}
func (startFailure) Cleanup(func())                    {}
func (startFailure) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

func driverFailure(run func(t startFailure)) (err error) {
	defer func() { err, _ = recover().(error) }()
	run(startFailure{})
	return nil
}
