package relay

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"regexp"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// The keys in a position topic, and the version of a position's value. They are a stored format.
const (
	positionKey    = "position"
	holderKey      = "holder"
	positionFormat = 1
)

type storedPosition struct {
	Format int    `json:"format"`
	Batch  int64  `json:"batch"`
	Token  string `json:"token"`
}

// legalToken keeps a token safe to print in a statement.
var legalToken = regexp.MustCompile(`^[A-Z0-9]{0,64}$`)

func positionRecord(topic string, p outbox.Position) *kgo.Record {
	value := fmt.Appendf(nil, `{"format":%d,"batch":%d,"token":%q}`, positionFormat, p.Batch, p.Token)
	return &kgo.Record{Topic: topic, Key: []byte(positionKey), Value: value}
}

func decodePosition(value []byte) (*outbox.Position, error) {
	var stored storedPosition
	err := json.Unmarshal(value, &stored)
	switch {
	case err == nil && stored.Format > positionFormat:
		return nil, fmt.Errorf("the position has format %d, which a later release wrote: upgrade this application", stored.Format)
	case err != nil || stored.Format != positionFormat || !legalToken.MatchString(stored.Token):
		return nil, fmt.Errorf("%.80q is not a position: let nothing else write to this topic, and delete the topic", value)
	}
	return &outbox.Position{Batch: stored.Batch, Token: stored.Token}, nil
}

// readPosition returns Kafka's last committed position, or nil. It writes a record of its own and reads back from there,
// since a deposed leader could name an end that lies before the last position.
func (s *session) readPosition(ctx context.Context) (*outbox.Position, error) {
	probe := &kgo.Record{Topic: s.positions.Name, Key: []byte(holderKey), Value: []byte(s.Process)}
	if err := s.commit(ctx, probe); err != nil {
		return nil, err
	}
	if probe.Offset < 0 {
		return nil, errNewSession // A broker need not give the offset of a record that was sent twice.
	}
	ctx, cancel := context.WithTimeout(ctx, 3*s.TransactionTimeout)
	defer cancel()
	partition := record.TopicPartition{Topic: s.positions.Name}
	starts, err := s.Cluster.Offsets(ctx, cluster.Start, []record.TopicPartition{partition})
	if err != nil {
		return nil, err
	}
	var last *outbox.Position
	for to, span := probe.Offset+1, int64(64); last == nil && to > starts[partition]; span *= 4 {
		from := max(to-span, starts[partition])
		err := s.Fetcher.Read(ctx, s.positions, 0, from, to, func(r *record.Raw) (err error) {
			if string(r.Key) == positionKey {
				last, err = decodePosition(r.Value)
			}
			return fatal.Mark(err)
		})
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", partition, err)
		}
		to = from
	}
	return last, nil
}

// agreement is how the database's progress stands to Kafka's position.
type agreement int

const (
	// agreed means that Kafka has the cleared batch and no more. A claim was not committed.
	agreed agreement = iota
	// claimCommitted means that Kafka has the claimed batch.
	claimCommitted
	// unrecorded means that Kafka has no position, and that none is needed.
	unrecorded
	// claimInDoubt means that Kafka has no position to judge the claim by.
	claimInDoubt
	kafkaBehind
	databaseBehind
)

func compare(progress outbox.Progress, inKafka *outbox.Position) agreement {
	switch {
	case inKafka == nil && progress.Claimed == nil:
		return unrecorded
	case inKafka == nil:
		return claimInDoubt
	case *inKafka == progress.Cleared:
		return agreed
	case progress.Claimed != nil && *inKafka == *progress.Claimed:
		return claimCommitted
	case inKafka.Batch < progress.Cleared.Batch:
		return kafkaBehind
	default:
		return databaseBehind
	}
}
