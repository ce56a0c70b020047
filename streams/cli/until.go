package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// declareBound adds the flags of a bounded run.
func (t *tool) declareBound(flags *pflag.FlagSet) {
	var until untilFlag
	flags.Var(&until, "until", "stop at this `bound`: end, a time such as 2026-01-31T00:00:00Z, or topic:partition=offset with commas")
	closeWindows := flags.Bool("close-windows", false, "at the bound, release open windows and all else that waits for event time")
	t.settings.given = append(t.settings.given, func() []streams.Option {
		if *closeWindows {
			return []streams.Option{until.option, streams.CloseWindowsAtStop()}
		}
		return []streams.Option{until.option}
	})
}

// untilFlag is the value of --until.
type untilFlag struct {
	text   string
	option streams.Option
}

func (u *untilFlag) String() string { return u.text }

func (u *untilFlag) Type() string { return "string" }

func (u *untilFlag) Set(text string) error {
	u.text = text
	if text == "end" {
		u.option = streams.StopAtEnd()
		return nil
	}
	if strings.Contains(text, "=") {
		offsets, err := parseBoundOffsets(text)
		u.option = streams.StopAtOffsets(offsets)
		return err
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return errors.New("give end, a time with its zone such as 2026-01-31T00:00:00Z, or offsets such as orders:0=120,orders:1=98")
	}
	u.option = streams.StopAtTime(at)
	return nil
}

func parseBoundOffsets(text string) (map[string]map[int32]int64, error) {
	offsets := map[string]map[int32]int64{}
	for entry := range strings.SplitSeq(text, ",") {
		at, ok := parseOffset(strings.TrimSpace(entry))
		if !ok || at.Topic == "" || at.Partition < 0 || at.Offset < 0 {
			return nil, fmt.Errorf("%q is not topic:partition=offset", entry)
		}
		if _, twice := offsets[at.Topic][at.Partition]; twice {
			return nil, fmt.Errorf(`"%s:%d" is given twice: keep one`, at.Topic, at.Partition)
		}
		if offsets[at.Topic] == nil {
			offsets[at.Topic] = map[int32]int64{}
		}
		offsets[at.Topic][at.Partition] = at.Offset
	}
	return offsets, nil
}

// boundedResult is what a bounded run prints. Its counts are this instance's.
type boundedResult struct {
	Until   string         `json:"until"`
	Offsets []admin.Offset `json:"offsets"`
	// Processed includes the records of internal topics.
	Processed    int64   `json:"processed"`
	Dropped      int64   `json:"dropped"`
	DeadLettered int64   `json:"deadLettered"`
	Seconds      float64 `json:"seconds"`
}

const boundLogInterval = 2 * time.Second

// runBounded runs an application to its bound, logs its progress, and prints where it has stopped.
func (t *tool) runBounded(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
	began := time.Now()
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { logBoundProgress(watching, app) })
	err := app.Run(ctx)
	stop()
	watcher.Wait()
	if err != nil {
		return err
	}
	result := boundedResultOf(app.Status())
	result.Seconds = time.Since(began).Seconds()
	return t.print(cmd, result, result.write)
}

func logBoundProgress(ctx context.Context, app *streams.App) {
	logger := (*runtime.App)(app).Config().Logger
	ticker := time.NewTicker(boundLogInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		bound := app.Status().Bound
		logger.Info("running to the bound", zap.Int64("input_left", bound.InputLeft), zap.Int64("internal_left", bound.InternalLeft),
			zap.String("waits_for", bound.WaitsFor))
	}
}

func boundedResultOf(status streams.Status) boundedResult {
	result := boundedResult{Until: status.Bound.Until, Processed: status.Counts.Processed}
	for _, topic := range slices.Sorted(maps.Keys(status.Bound.Offsets)) {
		offsets := status.Bound.Offsets[topic]
		for _, partition := range slices.Sorted(maps.Keys(offsets)) {
			result.Offsets = append(result.Offsets, admin.Offset{Topic: topic, Partition: partition, Offset: offsets[partition]})
		}
	}
	for _, drop := range status.Counts.Dropped {
		if drop.DeadLettered {
			result.DeadLettered += drop.Count
		} else {
			result.Dropped += drop.Count
		}
	}
	return result
}

func (r boundedResult) write(p *page) {
	p.line("Reached the bound in %.1f s: %d records processed, %d dropped, %d dead-lettered.",
		r.Seconds, r.Processed, r.Dropped, r.DeadLettered)
	p.row("TOPIC", "PARTITION", "STOPPED BEFORE")
	for _, offset := range r.Offsets {
		p.row(offset.Topic, offset.Partition, offset.Offset)
	}
}
