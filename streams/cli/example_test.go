package cli_test

import (
	"log"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/cli"
)

func ExampleCommand() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("clicks", serde.String(), serde.String())).GroupByKey().Count("clicks-per-user")
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}

	// A main function needs only os.Exit(cli.Main("clicks", topology)).
	cmd := cli.Command("clicks", topology, cli.AppOptions(streams.Standbys(1)))
	cmd.SetArgs([]string{"describe"})
	if err := cmd.Execute(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// sub-topology clicks
	//   0: source; topic clicks
	//   1: count clicks-per-user <- 0; store clicks-per-user (key-value)
}
