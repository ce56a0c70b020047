package cli_test

import (
	"context"
	"fmt"
	"net/http"
	"os"

	"go.opentelemetry.io/otel"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/cli"
	"github.com/millrace/millrace/streams/tracing"
	"github.com/millrace/millrace/streams/web"
)

func ExampleServe() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("words", serde.String(), serde.String())).GroupByKey().Count("word-counts")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	// As in: wordcount run --listen 8080
	os.Exit(cli.Main("wordcount", topology, cli.Serve(func(app *streams.App) []web.Option {
		state := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, app.Status().State) })
		return []web.Option{web.Stores("word-counts"), web.Mount("/state", state)}
	})))
}

func ExampleBeforeRun() {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("words", serde.String(), serde.String())).GroupByKey().Count("word-counts")
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}

	os.Exit(cli.Main("wordcount", topology, cli.BeforeRun(func(_ context.Context, app *streams.App) error {
		return tracing.Enable(app, otel.GetTracerProvider())
	})))
}
