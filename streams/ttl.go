package streams

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
)

// TTL removes a row once span has passed since its last write. It applies to a
// table made from a topic or a stream, to an aggregate or a cogroup of streams
// without windows, and to a [KeyValueStore]. Expiry writes a tombstone to the
// changelog, and a table forwards it. Ages are kept in the store <name>-ttl.
//
// With [EventTime] a row's age runs from its timestamp to the step's clock: the
// largest timestamp that it has seen, held back while upstream may still send older
// records. A record dated past a row's end never finds that row, whatever the clock
// says. With [WallClock] the age runs from the moment of the write, so a replay
// may give other results.
func TTL(span time.Duration, domain TimeDomain) StepOption {
	return StepOption(operator.TTL.Is(operator.Lifetime{Span: span, Domain: timequeue.Domain(domain)}))
}
