package replay

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/replay/batch"
)

func TestRandomTopologiesAgreeWithTheBatchComputation(t *testing.T) {
	wantNoDifferences(t, Config{Topologies: 60, Cases: 4})
}

// The harness leaves the operator out if it does not find the method, as in the first release.
func TestDeclaredShiftsAreAmongTheOperators(t *testing.T) {
	if !supported(batch.Jitter) {
		t.Error("Stream.WithTimeShift does not have the signature of shiftDeclarer")
	}
}

func TestRandomTopologiesOnKafka(t *testing.T) {
	topologies := 2
	if kafkatest.Real() {
		topologies = 12
	}
	for number := 1; number <= topologies; number++ {
		cases, _ := generated(t, number, 2)
		for _, c := range cases {
			t.Run(fmt.Sprint(number, "-", c.Feed), func(t *testing.T) { runOnKafka(t, c) })
		}
	}
}

// Both streams fill the table that their join looks rows up in. One was read ahead for the lookup, past the other's older record.
func TestReadingATableAheadKeepsItsStreamsInOrder(t *testing.T) {
	program := batch.Program{
		Steps: []batch.Step{
			{Op: batch.Table}, {Op: batch.Table}, {Op: batch.JoinForeign, In: []int{0, 1}, Join: batch.Inner, N: 4},
			{Op: batch.Stream}, {Op: batch.Stream}, {Op: batch.JoinStreams, In: []int{4, 3}, Join: batch.Left, After: 200},
			{Op: batch.ToTable, In: []int{5}}, {Op: batch.JoinTables, In: []int{6, 2}, Join: batch.Inner},
			{Op: batch.ToStream, In: []int{7}}, {Op: batch.JoinTable, In: []int{8, 7}, Join: batch.Inner},
		},
		Input: []batch.Input{
			{Source: 0, Record: batch.Record{Key: "k5", Value: 71, Time: firstTime + 815}},
			{Source: 3, Record: batch.Record{Key: "k5", Value: 45, Time: firstTime + 970}},
		},
	}
	settings := Settings{Feed: Live, Partitions: 3, Ending: EveryKey, CommitEvery: 2, Seed: 724446989}
	difference, err := Run(Case{Program: program, Settings: settings})
	if err != nil || difference != nil {
		t.Errorf("the run failed with %v, or differs: %v", err, difference)
	}
}
