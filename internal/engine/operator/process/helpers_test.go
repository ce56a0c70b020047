package process_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type (
	text      = streams.Record[string, string]
	number    = streams.Record[string, int64]
	place     = streams.ProcessorContext[string, string]
	processor = streams.Processor[string, string]
)

var (
	in, out, rules = textTopic("in"), textTopic("out"), textTopic("rules")
	numbers        = streams.NewTopic("numbers", serde.String(), serde.Int64())
)

func textTopic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func at(millis int64, key, value string) text {
	return text{Key: key, Value: value, Time: time.UnixMilli(millis).UTC()}
}

func start(t testing.TB, b *streams.Builder, options ...testutil.DriverOption) *testutil.Driver {
	t.Helper()
	topology, err := b.Build()
	apptest.Must(t, err)
	return testutil.NewDriver(t, topology, options...)
}

func say(p *place, format string, args ...any) error {
	return p.Forward(text{Key: "k", Value: fmt.Sprintf(format, args...)})
}

func wantSaid(t *testing.T, d *testutil.Driver, want ...string) {
	t.Helper()
	var got []string
	for _, r := range d.Read(out) {
		got = append(got, r.Value)
	}
	apptest.Equal(t, got, want)
}
