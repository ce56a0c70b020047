package live

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/live/audit"
	"github.com/millrace/millrace/internal/test/live/release"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

const (
	// attempts is how often a command is run before the run fails.
	attempts = 12
	// longestKillDelay is about the length of a stage.
	longestKillDelay = 300 * time.Millisecond
)

// operator runs the commands, through the public API. It runs one again if that fails, as the manual says to.
type operator struct {
	run    *fleet.Run
	bucket *streams.Bucket
	pacer  *pacer
	// Only commands that may be killed use these, and those run one at a time.
	random *rand.Rand
	kills  int
}

// withApp calls use with an application that runs in this process, and logs to a file.
func (o *operator) withApp(id string, s release.Settings, dial proxy.Dialer, use func(*streams.App) error, more ...streams.Option) error {
	name := "operator-" + id
	log, err := os.OpenFile(filepath.Join(o.run.Dir, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	in := instance.Settings{App: id, Name: name, Brokers: o.run.Network.Brokers, StateDir: filepath.Join(o.run.Dir, name)}
	app, err := release.New(s, in, dial, log, more...)
	if err != nil {
		return err
	}
	return use(app)
}

// insist runs a command until it passes. Only the first attempt may be killed.
func (o *operator) insist(
	ctx context.Context, what, id string, s release.Settings, killAt killPoint, do func(*command, *streams.App) error,
) (err error) {
	ended := o.pacer.commandBegins()
	defer ended()
	for attempt := range attempts {
		wake.Sleep(ctx, time.Duration(attempt)*time.Second/2)
		c := newCommand(ctx, o.run.Network.Dial, killAt)
		err = o.withApp(id, s, c.dial, func(app *streams.App) error { return do(c, app) })
		c.cancel()
		killAt = killPoint{}
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("%s: %w", what, context.Cause(ctx))
		case err != nil && c.wasKilled():
			o.kills++
			o.run.Say("%s was killed %v after the stage %q began", what, c.killAt.delay, c.killAt.stage)
		case err != nil:
			o.run.Say("%s failed: %v", what, err)
		default:
			return nil
		}
	}
	return fmt.Errorf("%s failed %d times: %w", what, attempts, err)
}

// maybeKill chooses, with the given chance, a point at which to kill a command.
func (o *operator) maybeKill(chance float64, stages ...string) killPoint {
	if o.random.Float64() >= chance {
		return killPoint{}
	}
	delay := time.Duration(o.random.Int64N(longestKillDelay.Milliseconds())) * time.Millisecond
	return killPoint{stage: stages[o.random.IntN(len(stages))], delay: delay}
}

func (o *operator) createSavepoint(ctx context.Context, s release.Settings, name string, drained bool) (audit.Cut, error) {
	options := admin.SavepointOptions{Live: true, Bucket: o.bucket}
	if drained {
		options.Drain = 5 * time.Second
	}
	var info *admin.SavepointInfo
	tried := false
	killAt := o.maybeKill(0.4, "follow", "save", "upload")
	err := o.insist(ctx, name, s.Release.ID(), s, killAt, func(c *command, app *streams.App) (err error) {
		// An attempt may have finished without hearing so, and a finished savepoint is never overwritten.
		if tried {
			info, err = admin.InspectSavepoint(c.ctx, name, admin.SavepointOptions{Bucket: o.bucket})
			if err == nil {
				return nil
			}
		}
		tried = true
		o.pacer.aim()
		options.Progress = func(p admin.SavepointProgress) { c.reached(p.Stage) }
		info, err = admin.CreateSavepoint(c.ctx, app, name, options)
		return err
	})
	if err != nil {
		return audit.Cut{}, err
	}
	cut := cutOf(info.Offsets)
	o.run.Say("%s is of %s at %v", name, s.Release.ID(), cut)
	return cut, nil
}

func (o *operator) restore(ctx context.Context, id string, s release.Settings, name string) error {
	return o.insist(ctx, "the restore of "+id, id, s, killPoint{}, func(c *command, app *streams.App) error {
		plan, err := admin.PlanRestore(c.ctx, app, name, admin.RestoreOptions{Bucket: o.bucket})
		if err != nil {
			return err
		}
		return plan.Apply(c.ctx)
	})
}

// cutOver makes a shadow the writer of the output, and has it write its added stores out.
func (o *operator) cutOver(ctx context.Context, s release.Settings) (audit.Cut, error) {
	var options admin.CutoverOptions
	for _, store := range s.Release.Added {
		options.WriteOut = append(options.WriteOut, admin.WriteOut{Table: store})
	}
	id := s.Release.ID()
	var result *admin.CutoverResult
	// The fence is written soon after the halt, so that stage comes twice.
	killAt := o.maybeKill(0.8, "hold", "drain", "halt", "halt", "writing out")
	err := o.insist(ctx, "the cut-over to "+id, id, s, killAt, func(c *command, app *streams.App) error {
		options.Progress = func(p admin.CutoverProgress) { c.reached(p.Stage) }
		plan, err := admin.PlanCutover(c.ctx, app, options)
		if err == nil {
			o.pacer.aim()
			result, err = plan.Apply(c.ctx)
		}
		return err
	})
	if err != nil {
		return audit.Cut{}, err
	}
	cut := cutOf(result.Cut)
	o.run.Say("%s, which %s, took over at %v after %.1f s of silence", id, s.Release.Change, cut, result.SilenceSeconds)
	return cut, nil
}

// runToEnd runs an application in this process until it has processed all the input.
func (o *operator) runToEnd(ctx context.Context, id string, s release.Settings) error {
	ctx, cancel := fleet.WithWaitLimit(ctx)
	defer cancel()
	err := o.withApp(id, s, o.run.Network.Dial, func(app *streams.App) error { return app.Run(ctx) }, streams.StopAtEnd())
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("run %s to the end: %w", id, err)
	}
	return nil
}

func cutOf(offsets []admin.Offset) (cut audit.Cut) {
	for _, offset := range offsets {
		cut[offset.Partition] = offset.Offset
	}
	return cut
}
