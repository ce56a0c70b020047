package streams

import (
	"context"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// Shadow starts a new release beside the application with the given id, which it is to replace. Until the
// cut-over the shadow is muted. It reads its input, fills its stores and answers queries, but writes nothing
// to output topics, dead-letter topics or sinks, and does not call the functions of ForEach and ForEachRecord.
// Other code with effects of its own must ask [Muted].
//
// The first start, reset or restore with this option records it in the application's meta topic. From
// then on that topic decides: an instance without the option is muted too, and one that still has
// it after the cut-over is not. See docs/operations/shadow.md.
func Shadow(oldID string) Option {
	return checked(topology.CheckName("the id given to Shadow", oldID), func(c *config) { c.ShadowOf = oldID })
}

// Muted reports whether ctx is that of work in a [Shadow] before its cut-over. It takes any context that the
// library gives to a processor, an asynchronous call or a function such as that of TryMap. For any other it is false.
//
// Each input record is processed unmuted by one application only: the old one before the cut, and the new one after it.
func Muted(ctx context.Context) bool { return task.MutedIn(ctx) }

// Muted reports whether the application is a [Shadow] before its cut-over. Until [App.Run] has read the meta
// topic, it goes by the option. For work on a record, ask the function [Muted], which changes exactly at the cut.
func (a *App) Muted() bool {
	shadow := a.core().Shadow()
	return shadow != nil && shadow.Muted
}

// ShadowStatus describes an application that is, or began as, a [Shadow].
// [Counts] has the records that it has muted and written out.
type ShadowStatus struct {
	// Of is the id of the old application.
	Of string
	// Muted is true until the cut-over.
	Muted bool
	// WritingOut names the tables that the cut-over has asked for, until
	// the instance hears that every task of the group has written them out.
	WritingOut []string
}
