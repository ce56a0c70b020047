package meta

import (
	"errors"
	"fmt"
)

// ErrFenced is in the error of whatever a fenced application refuses.
var ErrFenced = errors.New("fenced by a cut-over")

// CheckNotFenced returns an error that wraps [ErrFenced] if the application has been stopped for good.
func (o *Operations) CheckNotFenced() error {
	if o.Fence == nil {
		return nil
	}
	return fmt.Errorf("application %q has been %w to %q, which now writes its outputs: remove its instances, "+
		"and to go back to this release, run it as a shadow under a new id", o.Fence.From, ErrFenced, o.Fence.To)
}
