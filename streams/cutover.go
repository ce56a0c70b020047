package streams

import (
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/topology"
)

// ErrFenced is wrapped by the error that [App.Run] returns once a cut-over has given the application's outputs
// to its shadow. Every later start returns it too, so a process that gets it should not be restarted.
var ErrFenced = meta.ErrFenced

// CutoverStatus is what an instance knows of cut-overs. It is the zero value if there has been none.
type CutoverStatus struct {
	// Stage is the round of a cut-over that is under way: "prepare", "hold", "drain" or "halt".
	Stage string
	// FencedBy is the id of the application that has replaced this one.
	FencedBy string
	// SilenceSeconds is how long the output was silent when this application took over.
	SilenceSeconds float64
}

// addShadowed adds what a shadow needs to follow the old application, and to settle a cut-over whose command has died.
func (r *Requirements) addShadowed(old string) {
	if old != "" {
		r.Grants = append(r.Grants,
			RequiredGrant{Resource: "topic", Name: topology.MetaTopic(old), Needed: []string{"Read", "Write"}},
			RequiredGrant{Resource: "group", Name: old, Needed: []string{"Describe"}})
	}
}
