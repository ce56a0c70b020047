package cli_test

import (
	"context"
	"flag"
	"os"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/cli"
)

func ExampleMainFunc() {
	type Order struct{ Cents int64 }
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	url := flags.String("registry-url", "http://localhost:8081", "the schema registry's `URL`")

	// As in: shop run --brokers localhost:9092 --registry-url http://localhost:8085
	os.Exit(cli.MainFunc("shop", func(context.Context) (*streams.Topology, error) {
		client, err := registry.New(*url)
		if err != nil {
			return nil, err
		}
		orders, err := avro.New[Order](client)
		if err != nil {
			return nil, err
		}
		b := streams.NewBuilder()
		b.Stream(streams.NewTopic("orders", serde.String(), orders)).GroupByKey().Count("orders-per-customer")
		return b.Build()
	}, cli.Flags(flags)))
}

func ExampleCommandFunc() {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	input := flags.String("source-topic", "clicks", "the `topic` to read")

	cmd := cli.CommandFunc("clicks", func(context.Context) (*streams.Topology, error) {
		b := streams.NewBuilder()
		b.Stream(streams.NewTopic(*input, serde.String(), serde.String())).GroupByKey().Count("per-user")
		return b.Build()
	}, cli.Flags(flags))
	cmd.SetArgs([]string{"describe", "--source-topic", "taps"})
	if err := cmd.Execute(); err != nil {
		panic(err)
	}
	// Output:
	// sub-topology taps
	//   0: source; topic taps
	//   1: count per-user <- 0; store per-user (key-value)
}
