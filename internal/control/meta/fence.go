package meta

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// ErrFenced is in the error of whatever a fenced application refuses.
var ErrFenced = errors.New("fenced by a cut-over")

// FencedError wraps [ErrFenced].
type FencedError struct{ From, To string }

func (e *FencedError) Error() string {
	return fmt.Sprintf("application %q has been %v to %q, which now writes its outputs: remove its instances, "+
		"and to go back to this release, run it as a shadow under a new id", e.From, ErrFenced, e.To)
}

func (e *FencedError) Unwrap() error { return ErrFenced }

// CheckNotFenced returns a [FencedError] if the application has been stopped for good.
func (o *Operations) CheckNotFenced() error {
	if o.Fence == nil {
		return nil
	}
	return &FencedError{From: o.Fence.From, To: o.Fence.To}
}

// The first release skips verdicts, but refuses to start or to reset when a key that it reads has a later version.
const (
	barKey   = LayoutPrefix + "fenced"
	barValue = `{"version":2,"value":"fenced by a cut-over"}`
)

// BarFirstRelease keeps a build that knows nothing of fences from starting a fenced application.
func BarFirstRelease(ctx context.Context, c *cluster.Cluster, topic string) error {
	return produce(ctx, c, topic, map[string][]byte{barKey: []byte(barValue)}, func() string { return "" })
}
