package cutover

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// pair is a shadow and the application that it shadows.
type pair struct {
	// old is nil if the shadow had been promoted when the pair was opened. Its topics may be gone by then.
	old, shadow *application
}

func openPair(ctx context.Context, c *cluster.Cluster, id string) (p pair, err error) {
	p.shadow, err = openApplication(ctx, c, id)
	if err != nil {
		return p, err
	}
	control := p.shadow.log.Control()
	if control.Promotion != nil {
		return p, nil
	}
	if control.Shadow == nil {
		return p, fmt.Errorf("application %q is no shadow: run the command with the id of the new release, "+
			"which must have been started as a shadow of the old one", id)
	}
	p.old, err = openApplication(ctx, c, control.Shadow.Of)
	return p, err
}

// both does the same to each application at once. An error that may pass gives way to one that will not.
func (p pair) both(ctx context.Context, do func(context.Context, *application) error) error {
	done := make(chan error, 1)
	go func() { done <- do(ctx, p.old) }()
	shadowErr := do(ctx, p.shadow)
	oldErr := <-done
	if isNotYet(oldErr) {
		return cmp.Or(shadowErr, oldErr)
	}
	return cmp.Or(oldErr, shadowErr)
}

func (p pair) look(ctx context.Context) (look Look, err error) {
	err = p.both(ctx, func(ctx context.Context, a *application) (err error) {
		if a == p.old {
			look.Old, err = a.look(ctx)
		} else {
			look.New, err = a.look(ctx)
		}
		return err
	})
	return look, err
}

// droppedFeedback returns the topics that the old application writes and reads back, and the shadow does not read.
func (p pair) droppedFeedback() []string {
	return slices.DeleteFunc(slices.Clone(p.old.shape.feedback), func(topic string) bool { return p.shadow.shape.inputs[topic] > 0 })
}

// decided returns the verdict that has given the outputs to the shadow, or nil. It fails if they can never be its.
func (p pair) decided(ctx context.Context) (*meta.Verdict, error) {
	shadow, err := p.shadow.log.Sync(ctx)
	if err != nil || shadow.Promotion != nil {
		return shadow.Promotion, err
	}
	old, err := p.old.log.Sync(ctx)
	switch {
	case err != nil:
		return nil, err
	case old.Fence != nil && old.Fence.To == p.shadow.id:
		return old.Fence, nil
	case old.Fence != nil:
		return nil, fmt.Errorf("application %q has been cut over to %q, so %q will stay muted: remove it, and start a shadow of %[2]q",
			p.old.id, old.Fence.To, p.shadow.id)
	case old.Muted():
		return nil, fmt.Errorf("application %q is itself a shadow of %q, and writes no output: cut over to it first",
			p.old.id, old.Shadow.Of)
	}
	return nil, nil
}
