package worker

import (
	"time"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

// InputReport is where a running task stood at its last seal. It never changes, and any goroutine may use it.
type InputReport struct {
	// HeldBy names the upstream tasks that hold the watermark back.
	HeldBy []string
	// Clocks is up to clocksPause older than the rest.
	Clocks []task.ClockStatus

	positions []inputPosition
	// lag is as of the seal. It stands until staleAt, as a working task keeps up with the ends that come meanwhile.
	lag     int64
	staleAt time.Time
}

// overdueAfter is how late the next seal may be before the worker is taken to be stuck.
const overdueAfter = time.Second

// Lag returns the offsets yet to process. A stale report goes by the inputs' present ends, so it grows while a worker is stuck.
func (r InputReport) Lag() int64 {
	if time.Now().Before(r.staleAt) {
		return r.lag
	}
	return lagOf(r.positions)
}

func lagOf(positions []inputPosition) (lag int64) {
	for _, p := range positions {
		lag += p.lag()
	}
	return lag
}

type inputPosition struct {
	source          fetch.Source
	position, bound int64
}

func (p inputPosition) lag() int64 {
	observed := p.source.Observed()
	return max(0, min(max(observed.End, observed.Listed), p.bound)-p.position)
}

// clocksPause spares most commits the work of describing the clocks.
const clocksPause = 500 * time.Millisecond

func (t *ActiveTask) reportInput(now time.Time) {
	if now.Sub(t.clocksAt) >= clocksPause {
		t.clocks = t.task.Clocks()
		t.clocksAt = now
	}
	positions := t.feeder.reportPositions()
	t.owner.NoteInput(InputReport{
		HeldBy: t.task.WatermarkHolders(), Clocks: t.clocks,
		positions: positions, lag: lagOf(positions), staleAt: now.Add(t.pool.CommitInterval + overdueAfter),
	})
}
