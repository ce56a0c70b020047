// This program adds up what each customer has spent.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/millrace/millrace/streams/cli"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "playground" {
		log.Fatal(playground(context.Background(), time.Tick(time.Second), os.Stdout))
	}
	topology, err := newTopology()
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(cli.Main("spending", topology))
}
