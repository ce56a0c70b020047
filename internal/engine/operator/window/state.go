package window

import (
	"strings"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// sequenceSize is the counter that ends a window's changelog key, as in Java.
const sequenceSize = 4

// StoreKinds lists the kinds of store that this package declares.
func StoreKinds() []topology.StoreKind { return []topology.StoreKind{windowKind(), sessionKind()} }

func windowKind() topology.StoreKind {
	return topology.StoreKind{
		Kind:      storequery.Window,
		RecordKey: func(key []byte) []byte { return topology.KeyBefore(key, timeSize+sequenceSize) },
		Windowing: topology.TimeWindows,
		Rescaling: topology.RescaleByKey,
		Takeover:  topology.TakeoverChangelog,
		Queryable: true,
		Editable:  true,
	}
}

func sessionKind() topology.StoreKind {
	kind := windowKind()
	kind.Kind = storequery.Session
	kind.RecordKey = func(key []byte) []byte { return topology.KeyBefore(key, 2*timeSize) }
	kind.Windowing = topology.SessionWindows
	return kind
}

// rowsClock names the clock of a store that a processor fills. An aggregate's has the store's own name.
func rowsClock(store string) string { return store + ":rows" }

// EmittedNumber names the number that holds the place of the last row to leave a store as a final result.
func EmittedNumber(store string) string { return store + ":emitted" }

// EmittedRowsNumber names the number that counts the rows which have left from that place.
func EmittedRowsNumber(store string) string { return store + ":emitted-rows" }

// How the shapes of the kinds of windows start.
const (
	fixedShape    = "size="
	slidingShape  = "sliding"
	calendarShape = "calendar="
)

// ExcludesEnd reports whether a recorded shape is that of windows which stop just short of their end.
func ExcludesEnd(shape string) bool {
	return strings.HasPrefix(shape, fixedShape) || strings.HasPrefix(shape, calendarShape)
}

// IsSliding reports whether a recorded shape is that of sliding windows.
func IsSliding(shape string) bool { return strings.HasPrefix(shape, slidingShape) }

// declare gives step a window or session store, and the numbers that go with it.
func declare(step *operator.Step, name string, layout typedstore.WindowLayout, shape string, windows topology.Windows) *topology.Store {
	kind := windowKind()
	if layout.Sessions {
		kind = sessionKind()
	}
	def := step.Store(name, kind, shape)
	def.Keys = layout
	def.Windows = windows
	step.Node.Clocked = true
	step.Node.DeclareClock(windows.Clock)
	if windows.Final {
		step.Node.Holds = true
		// A rescale that moves rows goes further, and leaves out those that would be emitted twice.
		step.Node.Declare(
			topology.Number{Name: EmittedNumber(name), Merge: topology.MergeMin},
			topology.Number{Name: EmittedRowsNumber(name), Merge: topology.MergeMin})
	}
	return def
}
