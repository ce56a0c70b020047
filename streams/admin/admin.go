// Package admin looks after an application from outside: it resets it, saves, edits
// and restores its state, checks a topology before a deploy, and reports on the whole group.
//
// Each function takes a [streams.App] for its id, topology and connection settings.
// The App need not run, and can still be run afterwards. Package cli offers the
// same as commands, and docs/operations/rebuilding.md says which change needs which.
package admin

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// connect calls use with a connection that lasts as long as the call.
func connect(ctx context.Context, app *streams.App, use func(*cluster.Cluster, runtime.Config) error) error {
	if app == nil {
		return errors.New("the application is nil: get one from streams.New, and check its error")
	}
	core := (*runtime.App)(app)
	c, err := core.Connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c, core.Config())
}

// inspect is connect for work that is one step.
func inspect(ctx context.Context, app *streams.App, use func(context.Context, *cluster.Cluster, runtime.Config) error) error {
	return connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) error {
		ctx, cancel := context.WithTimeout(ctx, stallTimeout(config))
		defer cancel()
		return use(ctx, c, config)
	})
}

// stallTimeout bounds one step, which may have to outlast a dead instance's session and transaction.
func stallTimeout(config runtime.Config) time.Duration {
	return time.Minute + config.SessionTimeout + config.TransactionTimeout
}
