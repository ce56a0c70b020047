package topology

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/outbox"
)

// Outboxes returns the tables that feed the plan's input topics, each once.
func (p *Plan) Outboxes() (all []*outbox.Source) {
	for _, n := range p.Nodes {
		if n.Source != nil && n.Source.Outbox != nil {
			all = appendNew(all, n.Source.Outbox)
		}
	}
	return all
}

func (p *Plan) checkOutboxes() error {
	all := p.Outboxes()
	var errs []error
	for _, n := range p.Nodes {
		if n.Source == nil || n.Source.Outbox == nil {
			continue
		}
		own := n.Source.Outbox
		first := all[slices.IndexFunc(all, func(other *outbox.Source) bool { return other.Topic == own.Topic })]
		var err error
		switch {
		case own.Mistake != nil:
			err = own.Mistake
		case n.Source.Pattern != nil:
			err = errors.New("an outbox feeds one topic, and not a pattern: use NewTopic")
		case n.Source.CustomPartitioned:
			err = errors.New("an outbox places its rows by the hash of their keys: give its topic no partitioner")
		case first != own:
			err = fmt.Errorf("topic %q is given an outbox twice: call Outbox once, and share the topic that it returns", own.Topic)
		default:
			err = CheckName("the outbox's position topic", outbox.PositionTopic(own.Topic))
		}
		if err != nil {
			errs = append(errs, BuildError(n, err))
		}
	}
	return errors.Join(errs...)
}
