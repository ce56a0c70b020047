package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/admin/savepoint/transfer"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// ListedSavepoint is one of the savepoints in a place that holds many.
type ListedSavepoint struct {
	// Name is its directory or prefix within that place.
	Name string `json:"name"`
	// Savepoint is nil if it is unfinished or cannot be read. Problem then says why.
	Savepoint *SavepointInfo `json:"savepoint,omitzero"`
	Problem   string         `json:"problem,omitzero"`
}

// ListSavepoints describes the savepoints directly under dir, the oldest first. It reads only
// their manifests, where [InspectSavepoint] checks every byte. It needs no broker.
func ListSavepoints(ctx context.Context, dir string, options SavepointOptions) (listed []ListedSavepoint, err error) {
	at, err := locate(options.Bucket, dir)
	if err != nil {
		return nil, err
	}
	entries, err := at.List(ctx)
	for _, entry := range entries {
		listed = append(listed, listedSavepoint(entry.Name, entry.Saved, entry.Problem))
	}
	return listed, err
}

func listedSavepoint(name string, saved *savepoint.Savepoint, problem error) ListedSavepoint {
	if saved == nil {
		return ListedSavepoint{Name: name, Problem: problem.Error()}
	}
	return ListedSavepoint{Name: name, Savepoint: savepointInfo(saved)}
}

// ScheduleOptions are the settings of [ScheduleSavepoints].
type ScheduleOptions struct {
	// Interval is the time between savepoints, in whole seconds. They fall on its multiples in UTC: an hour means on the hour.
	Interval time.Duration
	// Retention is the age at which a savepoint is deleted, once a newer one has been made. Zero keeps all.
	Retention time.Duration
	// These are as in [SavepointOptions].
	Bucket   *streams.Bucket
	Drain    time.Duration
	Progress func(SavepointProgress)
	// Done, if set, is called on the caller's goroutine after each try. It gets both a savepoint
	// and an error if older ones could not be deleted.
	Done func(ListedSavepoint, error)
}

// ScheduleSavepoints takes live savepoints under dir until ctx ends, and then returns nil. The first is taken at once,
// unless this period has one. Each is named like "billing-20260131T030000Z", and only such names are ever deleted.
//
// It fails only for wrong options. A savepoint that fails is logged, shows in [streams.Status], and is tried again after
// a tenth of the period, or five minutes if that is less.
// One process should run the schedule. It takes up to a memory budget of its own, beside that of an instance there.
func ScheduleSavepoints(ctx context.Context, app *streams.App, dir string, options ScheduleOptions) error {
	at, err := locate(options.Bucket, dir)
	switch {
	case err != nil:
		return err
	case app == nil:
		return errors.New("the application is nil: get one from streams.New, and check its error")
	case dir == "" && options.Bucket == nil:
		return errors.New("the savepoints have no directory: name one")
	case options.Interval <= 0 || options.Interval%time.Second != 0:
		return fmt.Errorf("the time between savepoints is %v: give whole seconds, such as 1h", options.Interval)
	case options.Retention < 0 || options.Drain < 0:
		return fmt.Errorf("the retention is %v and the drain %v: neither may be negative", options.Retention, options.Drain)
	}
	config := (*runtime.App)(app).Config()
	transfer.Schedule{
		Live: transfer.Live{
			Limits: transferLimits(config, options.Progress), App: config.ID, To: savepointTarget(config, at), Drain: options.Drain,
		},
		Interval:  options.Interval,
		Retention: options.Retention,
		Create: func(ctx context.Context, request transfer.Live) (saved *savepoint.Savepoint, err error) {
			err = connect(ctx, app, func(c *cluster.Cluster, _ runtime.Config) (err error) {
				saved, err = transfer.CreateLive(ctx, c, request)
				return err
			})
			return saved, err
		},
		Done: func(name string, saved *savepoint.Savepoint, err error) {
			if err != nil {
				config.Logger.Warn("a scheduled savepoint has met an error", zap.String("savepoint", name), zap.Error(err))
			}
			if options.Done != nil {
				options.Done(listedSavepoint(name, saved, err), err)
			}
		},
	}.Run(ctx)
	return nil
}
