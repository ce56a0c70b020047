package query_test

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestWindowedKeysWithTheProducersSchemaIDAreFound(t *testing.T) {
	type account struct{ ID string }
	const theirs = `{"type":"record","name":"account","doc":"theirs","fields":[{"name":"ID","type":"string"},{"name":"old","type":"null"}]}`
	registry := testutil.NewRegistry(t)
	id := must(registry.RegisterAvro("in-key", theirs))
	apptest.Equal(t, must(registry.RegisterAvro("hourly-key", theirs)), id)
	keys, hours := must(avro.New[account](registry.Client())), streams.TumblingWindows(time.Hour)

	b := streams.NewBuilder()
	in := b.Stream(streams.NewTopic("in", keys, serde.String()))
	streams.AsTable(in.GroupByKey().WindowedBy(hours).Count("windows")).Materialize("direct")
	streams.AsTable(in.GroupByKey().SessionedBy(streams.SessionWindows(time.Hour)).Count("sessions")).Materialize("direct-sessions")
	streams.AsTable(in.Repartition("again").GroupByKey().WindowedBy(hours).Count("moved-windows")).Materialize("repartitioned")
	b.Table("from-topic", streams.NewTopic("hourly", streams.WindowedSerde(keys, hours), serde.Int64()))
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(5))
	hourly := streams.NewTopic("hourly", streams.WindowedSerde(serde.String(), hours), serde.Int64())
	for _, key := range keyNames(20) {
		framed := string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id))) + "\x06" + key
		d.Pipe(textTopic("in"), framed, "v")
		d.Pipe(hourly, windowed{Key: framed, Start: d.Now(), End: d.Now().Add(time.Hour)}, 1)
	}

	subjects := registry.Subjects()
	for _, name := range []string{"direct", "direct-sessions", "repartitioned", "from-topic"} {
		t.Run(name, func(t *testing.T) { findsEveryRow[streams.Windowed[account], int64](t, d, name, 20) })
	}
	apptest.Equal(t, registry.Subjects(), subjects)
}
