package streams_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// The service takes three texts a call, and refuses an empty one.
func ExampleStream_MapBatchesAsync() {
	texts := streams.NewTopic("texts", serde.String(), serde.String())
	shouts := streams.NewTopic("shouts", serde.String(), serde.String())
	shout := func(_ context.Context, batch []streams.Record[string, string]) ([]streams.CallResult[string], error) {
		fmt.Println("a call for", len(batch))
		results := make([]streams.CallResult[string], len(batch))
		for i, r := range batch {
			results[i].Value = strings.ToUpper(r.Value)
			if r.Value == "" {
				results[i].Err = fmt.Errorf("%s has nothing to say", r.Key)
			}
		}
		return results, nil
	}

	b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	b.Stream(texts).MapBatchesAsync("shout", shout, streams.BatchSize(3), streams.BatchLinger(time.Second)).To(shouts)
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	d := testutil.NewDriver(nil, topology)
	defer d.Close()
	for _, text := range []string{"one", "", "two", "three"} {
		d.Pipe(texts, "ann", text)
	}
	d.Advance(time.Second)
	for _, r := range d.Read(shouts) {
		fmt.Println(r.Value)
	}
	// Output:
	// a call for 3
	// a call for 1
	// ONE
	// TWO
	// THREE
}
