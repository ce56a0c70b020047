package produce

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// startFirstProtocol starts a copying instance that soon gives up on a connection and sends its request again.
func startFirstProtocol(s *apptest.Site) *apptest.Instance {
	return s.StartTapped(copying(s), streams.InstanceID("only"), streams.TransactionTimeout(time.Minute),
		streams.ClientOptions(kgo.MaxVersions(kversion.V3_5_0()), kgo.RequestTimeoutOverhead(time.Second)))
}

// commitWithResend commits a record, while the first copy of one of its requests stays on the way.
func commitWithResend(s *apptest.Site, in *apptest.Instance, resent kmsg.Key, key string) {
	delayed := false
	in.Tap.Rule(func(key kmsg.Key) kafkatest.Fate {
		if key != resent || delayed {
			return kafkatest.Pass
		}
		delayed = true
		return kafkatest.Delay
	})
	s.Send(key)
	s.Drained(in, s.In)
	apptest.Equal(s.T, in.Tap.Count(resent, kafkatest.Delay), 1)
}

// stopTransactionAt sends a record, whose transaction gets no further than a request.
func stopTransactionAt(s *apptest.Site, in *apptest.Instance, request kmsg.Key, key string) {
	in.Tap.On(kafkatest.Cut, request)
	s.Send(key)
	awaitCuts(in, request, 1)
}

func awaitCuts(in *apptest.Instance, request kmsg.Key, more int) {
	target := in.Tap.Count(request, kafkatest.Cut) + more
	in.Until("tries of "+request.Name(), func() bool { return in.Tap.Count(request, kafkatest.Cut) >= target })
}

func TestALateEndTxnCommitsNoPartOfTheNextTransaction(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in := startFirstProtocol(s)
	commitWithResend(s, in, kmsg.EndTxn, "first")
	stopTransactionAt(s, in, kmsg.AddOffsetsToTxn, "second")
	in.Tap.Release()
	awaitCuts(in, kmsg.AddOffsetsToTxn, 3)
	in.Crash()

	s.Drained(s.Start(copying(s), streams.InstanceID("only")), s.In)
	apptest.Equal(t, outputKeys(s), []string{"first", "second"})
}

func TestALateTxnOffsetCommitDoesNotPutTheOffsetsBack(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in := startFirstProtocol(s)
	commitWithResend(s, in, kmsg.TxnOffsetCommit, "first")
	stopTransactionAt(s, in, kmsg.EndTxn, "second")
	in.Tap.Release()
	awaitCuts(in, kmsg.EndTxn, 3)
	in.Tap.Rule(nil)
	kafkatest.ReadCount(t, s.Brokers, s.Out, 2)
	in.Crash()

	s.Drained(s.Start(copying(s), streams.InstanceID("only")), s.In)
	apptest.Equal(t, outputKeys(s), []string{"first", "second"})
}

func TestAnEpochIsKeptWhileEveryRequestIsAnswered(t *testing.T) {
	s := apptest.NewSite(t, 1)
	in := s.Start(copying(s), streams.ClientOptions(kgo.MaxVersions(kversion.V3_5_0())))
	for _, key := range []string{"first", "second"} {
		s.Send(key)
		s.Drained(in, s.In)
	}
	written := kafkatest.ReadCount(t, s.Brokers, s.Out, 2)
	apptest.Equal(t, written[1].ProducerEpoch, written[0].ProducerEpoch)
}
