package query_test

import (
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestAQueryOfAForeignKeyJoinRegistersNoSchema(t *testing.T) {
	type order struct{ ID string }
	registry := testutil.NewRegistry(t)
	orders := streams.NewTopic("orders", must(avro.New[order](registry.Client())), serde.String())
	b := streams.NewBuilder()
	b.Table("orders", orders).JoinForeign("joined", b.Table("customers", textTopic("customers")),
		func(_ order, customer string) (string, bool) { return customer, true }, func(_, name string) string { return name })
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(5))
	d.Pipe(textTopic("customers"), "c", "name")
	for _, key := range keyNames(20) {
		d.Pipe(orders, order{key}, "c")
	}

	subjects := registry.Subjects()
	findsEveryRow[order, string](t, d, "joined", 20)
	apptest.Equal(t, registry.Subjects(), subjects)
}
