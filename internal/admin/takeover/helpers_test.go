package takeover_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/cli"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func numbers(name string) streams.Topic[string, int64] {
	return streams.NewTopic(name, serde.String(), serde.Int64())
}

func build(s *apptest.Site, b *streams.Builder) *streams.Topology {
	s.T.Helper()
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

// call runs a command, and returns all that it printed.
func call(s *apptest.Site, topology *streams.Topology, args ...string) (string, error) {
	return s.Execute(cli.Command(s.ID, topology, cli.AppOptions(streams.Brokers(s.Brokers...))), args...)
}
