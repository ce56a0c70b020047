package cli

import (
	"context"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/web"
)

// Option is a setting of the command line. Each may be given more than once.
type Option struct{ apply func(*tool) }

// AppOptions gives options to the application of every command, beneath the flags.
func AppOptions(options ...streams.Option) Option {
	return Option{func(t *tool) { t.options = append(t.options, options...) }}
}

// BeforeRun has the run command call prepare just before the application runs: to turn
// tracing on, to open stores for queries, or to start work of your own. An error from it
// fails the command. Its context ends when the command does.
func BeforeRun(prepare func(context.Context, *streams.App) error) Option {
	return Option{func(t *tool) {
		if prepare != nil {
			t.beforeRun = append(t.beforeRun, prepare)
		}
	}}
}

// Serve adds to the handler that `run --listen` serves: stores to expose, a middleware,
// or more paths such as /metrics. The function is called once, after those of
// [BeforeRun], and only if the application is to listen.
func Serve(options func(*streams.App) []web.Option) Option {
	return Option{func(t *tool) {
		if options != nil {
			t.server.fromCode = append(t.server.fromCode, options)
		}
	}}
}
