package replay

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// Ending is how event time is moved past the input, so that every result is due. It is done with sentinels: records that are days
// later, with keys of their own. No step mixes them with other records, and the comparison leaves them out.
type Ending string

// The endings. Both reach every source partition, as nothing else moves the time of a task that reads one.
const (
	// EveryKey sends sentinels to every partition of every topic, through every step.
	EveryKey Ending = "every-key"
	// OneKey has each step that changes keys give all sentinels the same one. Behind a repartition topic, most results must then
	// leave a task that no later record reaches.
	OneKey Ending = "one-key"
)

// The first byte of a sentinel's key tells the steps what to do with it.
const (
	keptMark     = '~'
	gatheredMark = '!'
)

var sentinelMarks = map[Ending]byte{EveryKey: keptMark, OneKey: gatheredMark}

// sentinelGap is longer than any input with all its windows, grace periods and shifts.
const sentinelGap = 24 * 3600 * 1000

// sentinelRow is the key of the row of a global table that every sentinel finds.
const sentinelRow = string(keptMark)

// gatheredKey is the one key of [OneKey]. Every source has it too, so it finds a partner in any join.
const gatheredKey = string(gatheredMark) + "0"

func isSentinel(key string) bool { return key[0] == keptMark || key[0] == gatheredMark }

// newKey is [batch.NewKey] for a key that may be a sentinel's.
func newKey(key string, value, n int64) string {
	switch key[0] {
	case gatheredMark:
		return gatheredKey
	case keptMark:
		return key
	}
	return batch.NewKey(key, value, n)
}

// partitioner places keys as Kafka's producers do. It has no state but for records without a key.
var partitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

func partitionOf(key string, partitions int) int {
	return partitioner.Partition(&kgo.Record{Key: []byte(key)}, partitions)
}

// sentinelKeys returns a key for each partition.
func (s Settings) sentinelKeys() []string {
	keys := make([]string, s.Partitions)
	for i := 0; slices.Contains(keys, ""); i++ {
		key := fmt.Sprintf("%c%d", sentinelMarks[s.Ending], i)
		if partition := partitionOf(key, s.Partitions); keys[partition] == "" {
			keys[partition] = key
		}
	}
	return keys
}

// holdsForTime reports whether a step has results that leave only when later records reach it.
func holdsForTime(s batch.Step) bool {
	return definitions[s.Op].holdsForTime || s.Final || s.TTL > 0 || s.Op == batch.Suppress || s.Op == batch.Timers ||
		s.Op == batch.JoinStreams && s.Join != batch.Inner || s.Op == batch.JoinTable && s.Grace > 0
}

// movesTime reports whether a step's results may have other times than its input.
func movesTime(s batch.Step) bool {
	return definitions[s.Op].movesTime || s.Op == batch.Shift || s.Op == batch.Jitter || s.Op == batch.Timers || s.TTL > 0
}

func changesKeys(s batch.Step) bool {
	return definitions[s.Op].changesKeys || s.Op == batch.Rekey || s.Op == batch.Regroup
}

// unfinished reports for each step whether it may rightly keep some results for good. That is so where it, or a step before it,
// waits for time behind an inner join in which sentinels may find no partner.
func unfinished(steps []batch.Step, ending Ending) []bool {
	// apart is whether a step's sentinels may have other times than the sources', or rows that have expired.
	apart := make([]bool, len(steps))
	// gathered is whether they all have one key. A lookup of such a table finds a row in one partition only.
	gathered := make([]bool, len(steps))
	lost := make([]bool, len(steps))
	keeps := make([]bool, len(steps))
	for i, s := range steps {
		for _, from := range s.In {
			apart[i] = apart[i] || apart[from]
			gathered[i] = gathered[i] || gathered[from]
			lost[i] = lost[i] || lost[from]
			keeps[i] = keeps[i] || keeps[from] || lost[from] && holdsForTime(s)
		}
		lost[i] = lost[i] || apart[i] && s.Join == batch.Inner && s.Op != batch.JoinGlobal
		lost[i] = lost[i] || s.LooksUp() && s.Join == batch.Inner && gathered[s.In[1]] && !gathered[s.In[0]]
		gathered[i] = gathered[i] || ending == OneKey && changesKeys(s)
		apart[i] = apart[i] || movesTime(s)
	}
	return keeps
}

// waves returns how many waves of sentinels make every result due, if all tasks commit between one wave and the next.
func waves(steps []batch.Step) int {
	most := 1
	// needed is the number of waves that must leave each step.
	needed := make([]int, len(steps))
	for i, s := range slices.Backward(steps) {
		entering := max(1, needed[i])
		switch {
		case s.Op == batch.Suppress:
			// A key's second change replaces its first.
			entering *= 2
		case holdsForTime(s), s.Op == batch.JoinTable:
			// The step keeps the last wave, or the first finds no rows.
			entering++
		}
		for _, from := range s.In {
			needed[from] = max(needed[from], entering)
		}
		most = max(most, entering)
	}
	return most
}

// wave returns a sentinel for each partition of each source. Waves are numbered from zero.
func (c Case) wave(number int) []batch.Input {
	at := firstTime + int64(1+number)*sentinelGap
	keys := c.sentinelKeys()
	var sentinels []batch.Input
	for source, s := range c.Steps {
		if s.Op != batch.Stream && s.Op != batch.Table {
			continue
		}
		for _, key := range keys {
			sentinels = append(sentinels, batch.Input{Source: source, Record: batch.Record{Key: key, Value: 1, Time: at}})
		}
	}
	return sentinels
}

// split returns the rows of the global tables, and the rest of the input.
func (c Case) split() (global, input []batch.Input) {
	for source, s := range c.Steps {
		if s.Op == batch.Global {
			global = append(global, batch.Input{Source: source, Record: batch.Record{Key: sentinelRow, Value: 1, Time: 1}})
		}
	}
	for _, in := range c.Input {
		if c.Steps[in.Source].Op == batch.Global {
			global = append(global, in)
		} else {
			input = append(input, in)
		}
	}
	return global, input
}
