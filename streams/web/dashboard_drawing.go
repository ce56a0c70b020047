package web

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/millrace/millrace/internal/topology"
)

// drawing is a topology as the page draws it. Steps name each other by index.
type drawing struct {
	// Digest is the same for topologies whose steps have the same indexes.
	Digest string      `json:"digest"`
	Steps  []drawnStep `json:"steps"`
}

type drawnStep struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Site   string `json:"site"`
	Label  string `json:"label"`
	Group  string `json:"group"`
	Global bool   `json:"global"`
	Source bool   `json:"source"`
	// Topics are those that a source reads or a sink writes.
	Topics []string `json:"topics"`
	Stores []string `json:"stores"`
	Inputs []int    `json:"inputs"`
	// Reads are the steps in whose stores it looks rows up.
	Reads []int `json:"reads"`
	// Writer is the sink behind a source's repartition topic.
	Writer *int `json:"writer,omitempty"`
}

func drawingOf(plan *topology.Plan) drawing {
	digest := sha256.Sum256([]byte(plan.Text()))
	d := drawing{Digest: hex.EncodeToString(digest[:8])}
	for _, n := range plan.Nodes {
		step := drawnStep{
			Kind: n.Kind, Name: n.Name, Site: n.Site, Label: n.Label(), Group: n.Subtopology.Name, Global: n.Subtopology.Global,
			Source: n.Source != nil, Topics: n.Endpoints(),
		}
		for _, edge := range n.Inputs {
			step.Inputs = append(step.Inputs, edge.From.Index)
		}
		for _, store := range n.Stores {
			step.Stores = append(step.Stores, store.Name)
		}
		for _, store := range n.Reads {
			step.Reads = append(step.Reads, store.Owner.Index)
		}
		if step.Source && n.Source.Repartition != nil {
			step.Writer = &n.Source.Repartition.Writer.Index
		}
		d.Steps = append(d.Steps, step)
	}
	return d
}

// inputOf counts the records that an instance with this topology has taken from users' topics. Those of global
// tables are left out, as every instance reads them.
func (d drawing) inputOf(r *report) (input int64) {
	sources := map[string]bool{}
	for i, step := range d.Steps {
		if step.Source && step.Writer == nil && !step.Global && i < len(r.Received) {
			sources[step.Label] = true
			input += r.Received[i]
		}
	}
	// A source counts only the records that it has passed on.
	for _, drop := range r.Dropped {
		if sources[drop.Step] && (drop.Reason == "decode error" || strings.HasPrefix(drop.Reason, "timestamp ")) {
			input += drop.Count
		}
	}
	return input
}
