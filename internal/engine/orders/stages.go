package orders

import (
	"slices"

	"github.com/millrace/millrace/internal/topology"
)

// Stages gives each step that holds results its turn in a staged order: after every such step whose results can reach it.
type Stages struct {
	layout *topology.Layout
	before map[*topology.Node]int64
}

// StagesOf returns the stages of a layout. One goroutine at a time may use them.
func StagesOf(layout *topology.Layout) *Stages {
	s := &Stages{layout: layout, before: map[*topology.Node]int64{}}
	for _, n := range layout.Nodes { // Always in this order, so that all instances cut a cycle at the same place.
		s.Before(n)
	}
	return s
}

// Count returns how many stages an order has.
func (s *Stages) Count(order *Order) (count int64) {
	if !order.Staged() {
		return 0
	}
	for _, n := range s.layout.Nodes {
		count = max(count, s.through(n))
	}
	return count
}

// Before returns how many stages come before a step's own.
func (s *Stages) Before(n *topology.Node) int64 {
	if stages, visited := s.before[n]; visited {
		return stages
	}
	s.before[n] = 0 // This is what a cycle through a user's topic finds.
	var stages int64
	for _, feeder := range s.feeders(n) {
		stages = max(stages, s.through(feeder))
	}
	s.before[n] = stages
	return stages
}

func (s *Stages) through(n *topology.Node) int64 {
	if n.WaitsForTime() {
		return s.Before(n) + 1
	}
	return s.Before(n)
}

// feeders returns the steps whose results reach n directly, through a topic, or in a table that it looks rows up in.
func (s *Stages) feeders(n *topology.Node) (feeders []*topology.Node) {
	for _, in := range n.Inputs {
		feeders = append(feeders, in.From)
	}
	for _, table := range n.Tables() {
		feeders = append(feeders, table.Owner)
	}
	if n.Source == nil {
		return feeders
	}
	if n.Source.Repartition != nil {
		return append(feeders, n.Source.Repartition.Writer)
	}
	for _, other := range s.layout.Nodes {
		if other.Sink == nil || other.Sink.Topic == "" {
			continue
		}
		topic := other.Sink.Topic
		if slices.Contains(n.Source.Topics, topic) || n.Source.Pattern != nil && n.Source.Pattern.MatchString(topic) {
			feeders = append(feeders, other)
		}
	}
	return feeders
}
