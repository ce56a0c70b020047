package pattern

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/engine/operator/order"
	"github.com/millrace/millrace/internal/topology"
)

func storeKind() topology.StoreKind { return order.FollowerKind("pattern") }

// shape lists what gives stored partial matches their meaning.
func (r *rules) shape() string {
	var parts []string
	for _, stage := range r.stages {
		part := "eventually"
		if stage.Adjacent {
			part = "next"
		}
		part += fmt.Sprintf("{%d,%d}", stage.Least, stage.Most)
		if stage.InARow {
			part += " in-a-row"
		}
		if len(stage.Forbids) > 0 {
			part += " without"
		}
		parts = append(parts, part)
	}
	return fmt.Sprintf("%s within=%dms", strings.Join(parts, " "), r.within)
}

// partial is a match that has begun. The records that it has taken are entries, which partial matches share.
type partial struct {
	// start is the time of its first record.
	start int64
	// interrupted says that the key has had a record since the last one taken.
	interrupted bool
	// taken is in ascending order of index and of stage.
	taken []taken
}

type taken struct {
	index int64
	stage int
}

func (p *partial) last() taken { return p.taken[len(p.taken)-1] }

func (p *partial) holds(index int64) bool {
	_, found := slices.BinarySearchFunc(p.taken, index, func(t taken, index int64) int { return cmp.Compare(t.index, index) })
	return found
}

func anyHolds(partials []*partial, index int64) bool {
	return slices.ContainsFunc(partials, func(p *partial) bool { return p.holds(index) })
}

func (p *partial) overlaps(other *partial) bool {
	return slices.ContainsFunc(p.taken, func(t taken) bool { return other.holds(t.index) })
}

// appendSummary encodes a key's partial matches, oldest first. Each is these numbers:
//
//	start ‖ 1 if interrupted ‖ count ‖ (index less the one before ‖ stage) for each record
func appendSummary(dst []byte, partials []*partial) []byte {
	for _, p := range partials {
		var interrupted, previous int64
		if p.interrupted {
			interrupted = 1
		}
		for _, number := range [...]int64{p.start, interrupted, int64(len(p.taken))} {
			dst = order.AppendNumber(dst, number)
		}
		for _, t := range p.taken {
			dst = order.AppendNumber(order.AppendNumber(dst, t.index-previous), int64(t.stage))
			previous = t.index
		}
	}
	return dst
}

func parseSummary(data []byte, stages int) (partials []*partial, ok bool) {
	fields := order.NewReader(data)
	for fields.More() {
		p := &partial{start: fields.Number(), interrupted: fields.Number() == 1}
		count := fields.Number()
		if count < 1 || count > maxHeldIndexes {
			return nil, false
		}
		p.taken = make([]taken, count, count+1)
		var index int64
		for i := range p.taken {
			index += fields.Number()
			stage := fields.Number()
			if stage >= int64(stages) {
				return nil, false
			}
			p.taken[i] = taken{index: index, stage: int(stage)}
		}
		partials = append(partials, p)
	}
	return partials, fields.OK()
}
