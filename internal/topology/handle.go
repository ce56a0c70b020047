package topology

import "errors"

// Handle hides a plan inside the public streams.Topology, which is defined as
// this struct.
type Handle struct {
	plan *Plan
	late func() error
}

// NewHandle wraps a plan. The function late reports steps that came too late to be in it.
func NewHandle(plan *Plan, late func() error) *Handle { return &Handle{plan: plan, late: late} }

// Plan returns the wrapped plan.
func (h *Handle) Plan() *Plan { return h.plan }

// Check refuses a handle that is not all that its user has described. It may be nil.
func (h *Handle) Check() error {
	if h == nil || h.plan == nil {
		return errors.New("the topology is nil: get one from Builder.Build, and check its error")
	}
	return h.late()
}
