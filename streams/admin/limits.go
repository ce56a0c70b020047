package admin

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// Limits override [streams.InputRate] and [streams.RestoreRate] on every instance
// of an application. Each is in records per second for one instance: zero for no
// limit, and nil to leave each instance its own.
type Limits struct {
	Input   *int `json:"input"`
	Restore *int `json:"restore"`
}

// SetLimits replaces the application's limits, which [Status] shows. Instances
// take them up at once, or when they start.
// They last until they are set again, through resets too.
func SetLimits(ctx context.Context, app *streams.App, limits Limits) error {
	writes := map[string]any{}
	for key, limit := range map[string]*int{meta.InputLimitKey: limits.Input, meta.RestoreLimitKey: limits.Restore} {
		writes[key] = nil
		if limit == nil {
			continue
		}
		if err := throttle.Check(fmt.Sprintf("the %s rate", key[len("limit/"):]), *limit); err != nil {
			return err
		}
		writes[key] = *limit
	}
	return inspect(ctx, app, func(ctx context.Context, c *cluster.Cluster, config runtime.Config) error {
		catalog, err := provision.Survey(ctx, c, config.Application)
		if err != nil {
			return err
		}
		topic, err := catalog.EnsureMeta(ctx, c, config.Application)
		if err != nil {
			return err
		}
		return meta.Write(ctx, c, topic.Name, writes)
	})
}
