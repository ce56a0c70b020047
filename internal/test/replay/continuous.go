package replay

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// Continuous is a program for the fault harnesses, which feed it and read its results themselves. Its input is live, and may pause.
type Continuous struct {
	Steps      []batch.Step
	Partitions int
}

func (c Continuous) asCase(input []batch.Input) Case {
	return Case{
		Program:  batch.Program{Steps: c.Steps, Input: input},
		Settings: Settings{Feed: Live, Pauses: true, Partitions: c.Partitions, Ending: EveryKey},
	}
}

// Topology builds the steps, with their state on disk. They share topics for their results, since each partition adds to the cost
// of a transaction. A result's key there is the step's index, a space, and its key as package batch writes it.
func (c Continuous) Topology(resultsTopic func(step int) string) (*streams.Topology, error) {
	a := &application{fault: noFault, builder: streams.NewBuilder(), strings: serde.String()}
	for i, s := range c.Steps {
		step := a.add(i, s)
		a.steps = append(a.steps, step)
		plain := streams.NewTopic(resultsTopic(i), resultKeys[string]{i, func(key string) string { return key }}, serde.Int64())
		switch step.shape {
		case batch.AStream:
			step.stream.To(plain)
		case batch.ATable:
			step.table.ToStream().To(plain)
		case batch.AWindowed:
			step.windowed.To(streams.NewTopic(resultsTopic(i), resultKeys[streams.Windowed[string]]{i, windowKey}, serde.Int64()))
		}
	}
	return a.builder.Build()
}

// resultKeys writes the keys of one step's results.
type resultKeys[K any] struct {
	step int
	text func(K) string
}

// Encode implements [serde.Serde].
func (r resultKeys[K]) Encode(_ serde.Context, dst []byte, key K) ([]byte, error) {
	return fmt.Append(dst, r.step, " ", r.text(key)), nil
}

// Decode implements [serde.Serde].
func (resultKeys[K]) Decode(serde.Context, []byte) (key K, err error) {
	return key, errors.New("the application must not read its results")
}

// InputTopic names the topic of a source.
func (Continuous) InputTopic(step int) string { return fmt.Sprint("in-", step) }

// Expected returns what an input must give, once [Continuous.Sentinels] have followed it.
func (c Continuous) Expected(input []batch.Input) (batch.Expected, error) {
	return c.asCase(input).expected()
}

// GlobalSentinels returns the rows that the global tables need for the sentinels.
func (c Continuous) GlobalSentinels() []batch.Input {
	global, _ := c.asCase(nil).split()
	return global
}

// Waves returns how many waves of sentinels make every result due, if all tasks commit between one and the next.
func (c Continuous) Waves() int { return waves(c.Steps) }

// Sentinels returns a wave, numbered from zero, for input that ends at a time.
func (c Continuous) Sentinels(wave int, end int64) []batch.Input {
	sentinels := c.asCase(nil).wave(wave)
	for i := range sentinels {
		sentinels[i].Time += end - firstTime
	}
	return sentinels
}

// IsSentinel reports whether a key is a sentinel's.
func (Continuous) IsSentinel(key string) bool { return isSentinel(key) }
