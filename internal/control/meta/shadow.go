package meta

import (
	"context"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// These keys of [Control] are about an application that is, or has been, a shadow. No reset deletes them.
const (
	ShadowKey = "shadow"
	// WrittenOutKey is true once every task has finished the write-outs of the promotion.
	WrittenOutKey = "written-out"
)

// Shadow records that the application began beside another, with its outputs muted.
type Shadow struct {
	// Of is the id of the application that it is to replace.
	Of string `json:"of"`
}

// The first release knows nothing of shadows, and would write their outputs. It refuses to start on a key of a later version.
const (
	shadowBarKey   = LayoutPrefix + "shadow"
	shadowBarValue = `{"version":2,"value":"a shadow"}`
)

// WriteShadow records that an application is a shadow of another.
func WriteShadow(ctx context.Context, c *cluster.Cluster, topic, of string) error {
	if err := produce(ctx, c, topic, map[string][]byte{shadowBarKey: []byte(shadowBarValue)}, func() string { return "" }); err != nil {
		return err
	}
	return Write(ctx, c, topic, map[string]any{ShadowKey: Shadow{Of: of}})
}

// EndShadow records that a promoted application has finished its write-outs, and so is like any other.
func EndShadow(ctx context.Context, c *cluster.Cluster, topic string) error {
	return Write(ctx, c, topic, map[string]any{WrittenOutKey: true, shadowBarKey: nil})
}

// WriteOut asks for a table to be written out whole at a cut-over.
type WriteOut struct {
	// Table is the name of its store.
	Table string `json:"table"`
	// Output is the only one to get the rows. If it is empty, all get them that the table can reach.
	Output string `json:"output,omitzero"`
	// Correct asks for tombstones for the keys that only the old application's table has.
	Correct bool `json:"correct,omitzero"`

	// The planner sets the rest.

	// Outputs are those that get the rows.
	Outputs []string `json:"outputs,omitzero"`
	// OldChangelog goes with Correct. SamePlacement says that each task's old keys are in the partition of its own number.
	OldChangelog  string `json:"oldChangelog,omitzero"`
	SamePlacement bool   `json:"samePlacement,omitzero"`
}

// Muted reports whether the application is a shadow that no cut-over has promoted.
func (k *Control) Muted() bool { return k.Shadow != nil && k.Promotion == nil }

// WriteOuts returns those that some task may have yet to finish, for an application in an epoch. A reset
// or a restore voids them: they were asked of the tables that it has replaced.
func (k *Control) WriteOuts(epoch string) []WriteOut {
	if k.Promotion == nil || k.WrittenOut || k.Promotion.Epoch != epoch {
		return nil
	}
	return k.Promotion.WriteOuts
}
