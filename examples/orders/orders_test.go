package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestOrdersOfBothSchemasAddUp(t *testing.T) {
	schemas := testutil.NewRegistry(t).Client()
	first, err := firstRelease("shop", schemas)
	if err != nil {
		t.Fatal(err)
	}
	second, err := secondRelease("shop", schemas)
	if err != nil {
		t.Fatal(err)
	}
	d := testutil.NewDriver(t, second.topology, testutil.Partitions(partitions))

	d.Pipe(first.orders, "o1", firstOrder{"c1", 500})
	d.Pipe(second.orders, "o2", Order{"c1", 1 << 32, "WEB", new("SPRING")})
	d.Pipe(streams.NewTopic("shop-orders", serde.String(), serde.String()), "o3", `{"customer":"c1","cents":1}`)
	d.Restart()
	d.Pipe(first.orders, "o4", firstOrder{"c1", 250})

	want := Spending{Orders: 3, Cents: 1<<32 + 750, WebCents: 1 << 32, Coupons: 1}
	if totals := d.Read(second.spending); len(totals) != 3 || totals[2].Value != want {
		t.Errorf("totals %+v, want three that end with %+v", totals, want)
	}
	if dead := d.Read(second.dead); len(dead) != 1 || dead[0].Key != "o3" || !strings.Contains(cause(dead[0]), "plain JSON") {
		t.Errorf("dead letters %+v", dead)
	}
}

func TestBrokerTheSecondReleaseCarriesOnFromTheFirstsState(t *testing.T) {
	args := []string{"-brokers", os.Getenv("MILLRACE_TEST_BROKERS")}
	var out strings.Builder
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	const want = `after the first release:
  c1 {Orders:1 Cents:500}
  c2 {Orders:1 Cents:1200}
  c3 {Orders:1 Cents:80}
after the second release:
  c1 {Orders:2 Cents:3000 WebCents:2500 Coupons:1}
  c2 {Orders:2 Cents:1500 WebCents:0 Coupons:0}
  c3 {Orders:1 Cents:80 WebCents:0 Coupons:0}
  dead letter o6: `
	if got := out.String(); !strings.HasPrefix(got, want) || !strings.Contains(got, "plain JSON") {
		t.Errorf("got\n%s", got)
	}
}
