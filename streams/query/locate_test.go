package query_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
	"github.com/millrace/millrace/testutil"
)

func TestLocateNamesTheOwnerAndItsStandbysAndFollowsAMove(t *testing.T) {
	s := apptest.NewSite(t, 2)
	a := signing(s, "a", streams.Standbys(1), streams.InstanceID("a"))
	b := signing(s, "b", streams.Standbys(1), streams.InstanceID("b"))
	awaitShares(t, 1, a, b)
	partition := a.partitions(streams.Active)[0]
	await := func(asked, owner *node, standbys ...*node) {
		t.Helper()
		instance := func(n *node) query.Instance {
			return query.Instance{Name: n.name, Address: n.server.URL + "/app", Self: n == asked}
		}
		var copies []query.Instance
		for _, n := range standbys {
			copies = append(copies, instance(n))
		}
		kafkatest.Eventually(t, "instance "+asked.name+" to name the owner "+owner.name, func() bool {
			at, err := query.Locate(t.Context(), query.From(asked.App), "counts", keyIn(partition, 2))
			if !query.IsRetryable(err) {
				apptest.Must(t, err)
			}
			return err == nil && at.Partition == partition && at.Owner == instance(owner) && slices.Equal(at.Standbys, copies)
		})
	}
	await(a, a, b)
	await(b, a, b)
	a.kill()
	await(b, b)
}

func TestLocateAgreesWithTheTopologyOrSaysWhyItCannot(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	all := b.Stream(in)
	all.GroupBy(func(_, value string) string { return value }).Count("counts")
	all.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("hourly")
	all.Process("own", func(*streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		return func(context.Context, streams.Record[string, string]) error { return nil }, nil
	}, streams.Stores(b.KeyValueStore[string, string]("scratch")))
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(5))
	for _, key := range keyNames(20) {
		d.Pipe(in, "", key)
		at := must(query.Locate(t.Context(), d.Stores(), "counts", key))
		_, found, err := d.KeyValue[string, int64]("counts", at.Partition).Get(key)
		apptest.Must(t, err)
		apptest.Equal(t, found, true)
	}
	apptest.Equal(t, must(query.Locate(t.Context(), d.Stores(), "hourly", keyIn(4, 5))).Partition, 4)

	_, err := query.Locate(t.Context(), d.Stores(), "scratch", "k")
	apptest.WantError(t, err, "any partition", "KeyedByRecord")
	_, err = query.Locate(t.Context(), d.Stores(), "counts", 7)
	apptest.WantError(t, err, "keys of type string, not int")
	_, err = query.Locate(t.Context(), d.Stores(), "missing", "k")
	apptest.WantError(t, err, `no store "missing"`)
}
