package cli_test

import (
	"context"
	"fmt"
	"net/http"
	"os"

	"go.opentelemetry.io/otel"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/cli"
	"github.com/millrace/millrace/streams/tracing"
	"github.com/millrace/millrace/streams/web"
)

func ExampleServe() {
	var topology *streams.Topology // From Builder.Build.
	// As in: wordcount run --listen 8080
	os.Exit(cli.Main("wordcount", topology, cli.Serve(func(app *streams.App) []web.Option {
		state := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, app.Status().State) })
		return []web.Option{web.Stores("word-counts"), web.Mount("/state", state)}
	})))
}

func ExampleBeforeRun() {
	var topology *streams.Topology // From Builder.Build.
	os.Exit(cli.Main("wordcount", topology, cli.BeforeRun(func(_ context.Context, app *streams.App) error {
		return tracing.Enable(app, otel.GetTracerProvider())
	})))
}
