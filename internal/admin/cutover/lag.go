package cutover

import (
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/orders"
)

// Lag is the work that a cut-over would have to wait for, with the output silent.
type Lag struct {
	Offsets int64
	// Worst says which partition has the most of them.
	Worst string
}

// lagBehind returns how far the applications are, at a later look, from the ends that an earlier one showed.
func lagBehind(earlier, later Look) (lag Lag) {
	targets := map[record.TopicPartition]int64{}
	for _, p := range slices.Concat(earlier.Old, earlier.New) {
		targets[p.TopicPartition] = p.End
	}
	var most int64
	add := func(who string, partitions []orders.Partition) {
		for _, p := range partitions {
			left := max(0, targets[p.TopicPartition]-max(p.Committed, 0))
			lag.Offsets += left
			if left > most {
				most = left
				lag.Worst = fmt.Sprintf("%s is %d offsets behind in %s", who, left, p.TopicPartition)
			}
		}
	}
	add("the shadow", later.New)
	add("the old application", later.Old)
	return lag
}

// Input is where the two applications are in one partition of a user's topic.
type Input struct {
	Topic     string
	Partition int32
	// Old and New are -1 for an application that does not read it.
	Old, New int64
	End      int64
}

// inputsOf returns the partitions that either application reads, sorted.
func inputsOf(look Look) (inputs []Input) {
	old, shadow := positions(look.Old), positions(look.New)
	at := func(offsets map[record.TopicPartition]int64, tp record.TopicPartition) int64 {
		if offset, reads := offsets[tp]; reads {
			return offset
		}
		return -1
	}
	cut := endsOf(look)
	for _, topic := range slices.Sorted(maps.Keys(cut)) {
		for partition, end := range cut[topic] {
			tp := record.TopicPartition{Topic: topic, Partition: int32(partition)}
			inputs = append(inputs, Input{Topic: topic, Partition: tp.Partition, Old: at(old, tp), New: at(shadow, tp), End: end})
		}
	}
	return inputs
}

func positions(partitions []orders.Partition) map[record.TopicPartition]int64 {
	offsets := map[record.TopicPartition]int64{}
	for _, p := range partitions {
		offsets[p.TopicPartition] = max(p.Committed, 0)
	}
	return offsets
}
