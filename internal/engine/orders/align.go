package orders

import (
	"slices"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
)

// Clocks holds times for some clocks and other aligned numbers, each under its [topology.Number.OwnName].
// It has one time for all its tasks, or else one for each.
type Clocks map[string][]int64

// Of returns the time for a clock in one task, or [record.NoTime].
func (c Clocks) Of(name string, partition int32) int64 {
	switch times := c[name]; {
	case len(times) == 1:
		return times[0]
	case int(partition) < len(times):
		return times[partition]
	}
	return record.NoTime
}

// Align returns the times to which two drained applications must move their clocks, so that whatever one has released
// by event time the other has too. It returns none if they agree. The layout is that of one of them, and it covers the
// steps which hold results and have the same name in both.
//
// A clock that reads the same users' partitions in both is aligned task by task, as any internal topic that it also
// reads is co-partitioned with those. Behind internal topics alone the two may spread keys differently,
// so all its tasks go to the latest time of any.
func Align(layout *topology.Layout, a, b []Partition) Clocks {
	clocks := Clocks{}
	sides := [2][]commit{decodeAll(a), decodeAll(b)}
	for _, n := range layout.Nodes {
		for _, number := range n.Numbers {
			if !number.Aligned || !n.WaitsForTime() && n.ReleasesFor == nil {
				continue
			}
			direct := slices.ContainsFunc(n.Drivers, func(source *topology.Node) bool { return source.Source.Repartition == nil })
			if times := alignClock(readClock(number, sides[0]), readClock(number, sides[1]), direct); times != nil {
				clocks[number.OwnName()] = times
			}
		}
	}
	return clocks
}

type commit struct {
	Partition
	numbers offsetmeta.Numbers
}

func decodeAll(partitions []Partition) (commits []commit) {
	for _, p := range partitions {
		_, numbers := offsetmeta.Decode(p.Metadata)
		commits = append(commits, commit{Partition: p, numbers: numbers})
	}
	return commits
}

// reading is one clock in one application.
type reading struct {
	// times has an entry for each task, and is empty if the application has no such clock.
	times []int64
	// inputs are the users' topics that its tasks read, sorted.
	inputs []string
}

func readClock(number topology.Number, commits []commit) (r reading) {
	for _, c := range commits {
		time, found := number.In(c.numbers)
		if !found {
			continue
		}
		task := int(c.Partition.Partition)
		for len(r.times) <= task {
			r.times = append(r.times, record.NoTime)
		}
		r.times[task] = time
		if !c.Internal && !slices.Contains(r.inputs, c.Topic) {
			r.inputs = append(r.inputs, c.Topic)
		}
	}
	slices.Sort(r.inputs)
	return r
}

// alignClock returns nil if there is nothing to move.
func alignClock(a, b reading, direct bool) []int64 {
	if len(a.times) == 0 || len(b.times) == 0 {
		return nil
	}
	sameInputs := slices.ContainsFunc(a.inputs, func(topic string) bool { return slices.Contains(b.inputs, topic) })
	if direct && sameInputs && len(a.times) == len(b.times) {
		if slices.Equal(a.times, b.times) {
			return nil
		}
		latest := make([]int64, len(a.times))
		for task := range latest {
			latest[task] = max(a.times[task], b.times[task])
		}
		return latest
	}
	all := slices.Concat(a.times, b.times)
	if slices.Min(all) == slices.Max(all) {
		return nil
	}
	return []int64{slices.Max(all)}
}
