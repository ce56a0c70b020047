package takeover

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// windows is a window or session store, and what one partition of Java's changelog says of it.
// A row's place is its window's start, or its session's end.
type windows struct {
	def    *topology.Store
	layout typedstore.WindowLayout

	// clock is the operator's event time, which Java does not keep. The latest record
	// is never late, so it has left its time on a row.
	clock, firstPlace int64
	key               []byte
}

var errMisfit = errors.New("its key is not a window of this store")

func (w *windows) see(r *record.Raw) (err error) {
	w.key, err = w.layout.FromChangelog(w.key[:0], r.Key)
	if err != nil {
		return fmt.Errorf("offset %d: %w", r.Offset, errMisfit)
	}
	start, end := w.layout.Bounds(w.key)
	place := w.layout.Place(start, end)
	// Only a store that retains duplicates numbers its rows.
	numbered := !w.layout.Sessions && binary.BigEndian.Uint32(r.Key[len(r.Key)-4:]) != 0
	// An aggregate is dated by a record in its window.
	misdated := w.def.Windows.Lifetime > 0 && !w.layout.Sessions && r.Value != nil && (r.Time < start || r.Time > end)
	misaligned := w.def.Windows.Advance > 0 && start%w.def.Windows.Advance != 0
	if start < 0 || place < start || place > record.MaxTime || numbered || misdated || misaligned {
		return fmt.Errorf("offset %d: %w", r.Offset, errMisfit)
	}
	if r.Value != nil {
		w.clock = max(w.clock, place)
		w.firstPlace = min(w.firstPlace, place)
		if w.def.Windows.Lifetime > 0 && !w.layout.Sessions {
			w.clock = max(w.clock, r.Time)
		}
	}
	return nil
}

// lastEmitted returns the place up to which Java has emitted, given its close time.
func (w *windows) lastEmitted(closeTime int64) int64 {
	switch {
	case w.layout.Sessions:
		return closeTime - 1
	case w.def.Windows.Sliding:
		return closeTime - w.layout.Size - 1
	default:
		return closeTime - w.layout.Size
	}
}

// entries returns the offset metadata that docs/internals/formats.md lists.
func (w *windows) entries(emitted int64) map[string]int64 {
	clock := w.def.Windows.Clock
	entries := map[string]int64{topology.ClockSeen(clock): w.clock, topology.ClockTime(clock): w.clock}
	if w.def.Windows.Final && emitted >= 0 {
		entries[window.EmittedNumber(w.def.Name)] = emitted
		entries[window.EmittedRowsNumber(w.def.Name)] = math.MaxInt64 // Java emits all of a place at once.
	}
	return entries
}

// planWindows works out a store's clocks, and reports whether Java recorded its final results.
func (p *planner) planWindows(ctx context.Context, def *topology.Store, javaName string, source cluster.Topic) (finals bool, err error) {
	closeTimes := p.closeTimes(javaName)
	var unrecorded, expired bool
	var clocks []map[string]int64
	for _, tp := range cluster.Partitions(source) {
		w := &windows{def: def, layout: def.Keys.(typedstore.WindowLayout), clock: record.NoTime, firstPlace: math.MaxInt64}
		start, err := p.scan(ctx, source, tp.Partition, w.see)
		if errors.Is(err, errMisfit) {
			p.obstruct("kind", def.Name, "", "%v (%s %s): give it Java's windows, correct the mapping, or %s",
				err, def.Kind, def.Shape, rebuild)
			return false, nil
		} else if err != nil {
			return false, err
		}
		emitted, lastClosed := int64(record.NoTime), w.clock-def.Windows.Lifetime
		if closeTime, known := closeTimes[tp.Partition]; known {
			emitted = w.lastEmitted(closeTime)
		} else if len(closeTimes) == 0 {
			emitted = lastClosed
			unrecorded = unrecorded || def.Windows.Final && w.firstPlace <= lastClosed
		}
		needed := lastClosed
		if def.Windows.Final {
			needed = min(needed, emitted)
		}
		expired = expired || start > 0 && p.mayHaveExpired(source.Name, needed)
		clocks = append(clocks, w.entries(emitted))
	}
	if unrecorded {
		p.obstruct("finals", def.Name, "closed windows count as emitted, which is right after suppress(untilWindowCloses)",
			"this store has FinalResults and closed windows, but Java has not recorded which it has emitted, "+
				"as EmitStrategy.onWindowClose does: remove FinalResults, or %s", rebuild)
	}
	if expired {
		p.obstruct("expired", def.Name, "the store goes on with the rows that are left",
			"retention has deleted records of %q that may belong to open windows, as it does to old events: %s", source.Name, rebuild)
	}
	p.clocks[def.Name] = clocks
	return def.Windows.Final && len(closeTimes) > 0, nil
}

// mayHaveExpired reports whether a topic's retention can have reached rows dated after a time.
func (p *planner) mayHaveExpired(topic string, after int64) bool {
	configs := p.configs[topic]
	if configs["cleanup.policy"] == "" {
		return true // The broker will not tell.
	}
	age := configs.Limit("retention.ms", cluster.Unlimited)
	bySize := configs.Limit("retention.bytes", cluster.Unlimited) != cluster.Unlimited
	return configs.Expires() && (bySize || after < time.Now().UnixMilli()-age)
}
