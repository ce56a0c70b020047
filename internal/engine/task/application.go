package task

import (
	"context"

	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// applicationKey finds the application's id in a task's context.
type applicationKey struct{}

// StoreContextIn is [StoreContext] for a function that all tasks share, and that is given only a step's context.
func StoreContextIn(ctx context.Context, def *topology.Store, isKey bool) serde.Context {
	app, _ := ctx.Value(applicationKey{}).(string)
	return serde.Context{Topic: topology.StoreTopic(app, def), Internal: true, IsKey: isKey}.WithContext(ctx)
}
