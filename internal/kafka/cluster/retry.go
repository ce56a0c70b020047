package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
)

// PermanentErrorHint says what to do about an error that no retry can fix. For any other
// error it is empty: whatever is not known to be permanent is an outage.
func PermanentErrorHint(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "trust the broker's authority in the TLS option, and connect by a name on its certificate"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && refusesHandshake(op.Err.Error()) {
		return "the broker refused the TLS handshake: check the client certificate"
	}
	code, _ := errors.AsType[*kerr.Error](err)
	switch code {
	case kerr.SaslAuthenticationFailed:
		return "check the SASL credentials"
	case kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState:
		return "use a SASL mechanism that this listener offers"
	case kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
		kerr.ClusterAuthorizationFailed:
		return "grant the ACLs that App.Requirements lists"
	case kerr.InvalidTransactionTimeout:
		return "lower TransactionTimeout to the broker's transaction.max.timeout.ms"
	case kerr.InvalidSessionTimeout:
		return "set SessionTimeout between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"
	case kerr.InconsistentGroupProtocol:
		return "another kind of consumer is in the group: stop it, or choose another application id"
	case kerr.FencedInstanceID:
		return "another process runs with this InstanceID, or with a copy of this state directory: give each its own"
	case kerr.GroupMaxSizeReached:
		return "run fewer instances, or raise the broker's group.max.size"
	case kerr.OffsetMetadataTooLarge, kerr.InvalidCommitOffsetSize:
		return "raise the broker's offset.metadata.max.bytes to 4096"
	case kerr.InvalidReplicationFactor:
		return "set ReplicationFactor to no more than the number of brokers"
	case kerr.InvalidConfig, kerr.PolicyViolation, kerr.InvalidPartitions, kerr.InvalidTopicException:
		return "correct the topic's settings, or create it beforehand as App.Requirements lists"
	case kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat:
		return "upgrade the brokers"
	}
	return ""
}

// refusesHandshake tells a TLS alert about our credentials from one about a
// passing fault. Go exports no type for alerts on a connection.
func refusesHandshake(alert string) bool {
	return strings.Contains(alert, "certificate") || strings.Contains(alert, "handshake")
}

// Permanent returns err with its place and its remedy, or nil if a retry may fix it.
func Permanent(what string, err error) error {
	if remedy := PermanentErrorHint(err); remedy != "" {
		return fmt.Errorf("%s: %w: %s", what, err, remedy)
	}
	return nil
}

// Backoff paces the retries of one piece of work. The zero value is ready.
type Backoff struct {
	next time.Duration
	// warnAt is when to log next.
	warnAt time.Time
}

const (
	firstBackoff = 5 * time.Millisecond
	maxBackoff   = 500 * time.Millisecond
	// Leader elections and open transactions are routine, and end before this.
	quietFor  = 3 * time.Second
	warnEvery = 30 * time.Second
)

// Wait sleeps before a retry, and now and then logs why. It fails only when ctx ends.
func (b *Backoff) Wait(ctx context.Context, logger *zap.Logger, what string, cause error) error {
	b.next = min(max(2*b.next, firstBackoff), maxBackoff)
	if now := time.Now(); b.warnAt.IsZero() {
		b.warnAt = now.Add(quietFor)
	} else if now.After(b.warnAt) && ctx.Err() == nil {
		b.warnAt = now.Add(warnEvery)
		logger.Warn("still trying to "+what, zap.Error(cause))
	}
	if !wake.Sleep(ctx, b.next) {
		return fmt.Errorf("%s: %w (last error: %v)", what, context.Cause(ctx), cause)
	}
	return nil
}

// Retry repeats try until it passes, fails for good, or ctx ends. What completes
// the sentence "still trying to ...".
func (c *Cluster) Retry(ctx context.Context, what string, try func() error) error {
	var backoff Backoff
	for {
		err := try()
		if err == nil {
			return nil
		}
		if permanent := Permanent(what, err); permanent != nil {
			return permanent
		}
		if err := backoff.Wait(ctx, c.Logger, what, err); err != nil {
			return err
		}
	}
}
