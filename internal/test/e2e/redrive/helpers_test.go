package redrive_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
)

// childEnv makes the test binary an application with the id that it holds.
const childEnv = "REPLAY_TEST_APPLICATION"

func TestMain(m *testing.M) {
	if id := os.Getenv(childEnv); id != "" {
		os.Exit(child(id))
	}
	goleak.VerifyTestMain(m)
}

type counts = map[string]int64

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func numbers(name string) streams.Topic[string, int64] {
	return streams.NewTopic(name, serde.String(), serde.Int64())
}

func build(b *streams.Builder) *streams.Topology {
	topology, err := b.Build()
	if err != nil {
		panic(err) // A child process has no test to fail.
	}
	return topology
}

func counting(s *apptest.Site) *streams.Topology {
	b := streams.NewBuilder()
	b.Stream(text(s.In)).GroupByKey().Count("counts").ToStream().To(numbers(s.Out))
	return build(b)
}

// sendKeys sends so many different keys, and returns their counts.
func sendKeys(s *apptest.Site, prefix string, count int) counts {
	keys, want := make([]string, count), counts{}
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
		want[keys[i]] = 1
	}
	s.Send(keys...)
	return want
}

func status(s *apptest.Site, topology *streams.Topology) admin.GroupStatus {
	s.T.Helper()
	status, err := admin.Status(s.T.Context(), s.App(topology))
	apptest.Must(s.T, err)
	return status
}

// try calls a command, and returns all that it printed.
func try(s *apptest.Site, topology *streams.Topology, args ...string) (string, error) {
	return s.Execute(cli.Command(s.ID, topology, cli.AppOptions(streams.Brokers(s.Brokers...))), args...)
}

func call(s *apptest.Site, topology *streams.Topology, args ...string) string {
	s.T.Helper()
	out, err := try(s, topology, args...)
	apptest.Must(s.T, err)
	return out
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	got = strings.Join(strings.Fields(got), " ")
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from: %s", part, got)
		}
	}
}
