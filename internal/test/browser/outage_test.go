package browser_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/metrics"
)

func unreachableSeconds(t *testing.T, app *streams.App) float64 {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(app))
	families, err := registry.Gather()
	apptest.Must(t, err)
	for _, family := range families {
		if family.GetName() == "millrace_kafka_unreachable_seconds" {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	t.Fatal("there is no metric of the outage")
	return 0
}

func TestAnOutageIsInThePageTheStatusAndTheMetrics(t *testing.T) {
	s := apptest.NewSite(t, 2)
	page, topology := browser.Start(t), notes(s)
	var firstTap, secondTap kafkatest.Tap
	// The group must outlast the outage.
	first := serve(s, topology, nil, "first", streams.ClientOptions(firstTap.Option()), streams.SessionTimeout(time.Minute))
	second := serve(s, topology, nil, "second", streams.ClientOptions(secondTap.Option()), streams.SessionTimeout(time.Minute))
	page.Open(first.link())
	page.Await("#instances tbody tr", "(this one) running 1 1", second.URL+prefix+" running 1 1")
	apptest.Equal(t, unreachableSeconds(t, second.app), 0)

	secondTap.On(kafkatest.Cut)
	page.Await("#health", "Kafka is out of reach of second")
	page.Await("#tile-tasks", "1 of 2")
	page.Await("#tasks tbody", "first running", "second waiting for Kafka")
	apptest.Equal(t, first.app.Status().KafkaUnreachableSince.IsZero(), true)

	// No connection fails: the brokers only fall silent.
	firstTap.On(kafkatest.Delay)
	page.Await("#connection", "No broker has answered for")
	apptest.Equal(t, page.Texts("#health"), []string{"Kafka is out of reach"})
	wantStale(t, page)
	for _, in := range []*instance{first, second} {
		apptest.Equal(t, in.app.Status().KafkaUnreachableSince.IsZero(), false)
		apptest.Equal(t, unreachableSeconds(t, in.app) >= 3, true)
	}

	firstTap.Rule(nil)
	firstTap.Release()
	secondTap.Rule(nil)
	page.Await("#health", "Running")
	page.Await("#tile-tasks", "2 of 2")
	apptest.Equal(t, page.Texts(".alarm, main.stale"), nil)
	apptest.Equal(t, unreachableSeconds(t, first.app), 0)
}

func TestOneInstanceDiesWhileAnotherLives(t *testing.T) {
	slow(t)
	s := apptest.NewSite(t, 4)
	page, topology := browser.Start(t), notes(s)
	var tap kafkatest.Tap
	first := serve(s, topology, nil, "first")
	second := serve(s, topology, nil, "second", streams.ClientOptions(tap.Option()), streams.ShutdownTimeout(time.Second))
	page.Open(first.link())
	page.Await("#instances tbody tr", "(this one) running 2 2", second.URL+prefix+" running 2 2")

	tap.On(kafkatest.Cut)
	second.die()
	page.Await("#health, #tile-tasks, #tile-lag, #tasks tbody",
		"No report from second", "2 of 4 on 1 of 2 instances", "of running tasks only", "no owner reports it")
	page.Await("#tile-tasks", "4 of 4 on 1 instance")
	page.Await("#health", "Running")
	apptest.Equal(t, page.Texts("#notices"), nil)
}

func TestOutagesOfApacheKafkaAreShown(t *testing.T) {
	slow(t)
	page := browser.Start(t)
	kafka, err := kafkatest.Start(t.Context(), kafkatest.Config{})
	apptest.Must(t, err)
	t.Cleanup(func() { apptest.Must(t, kafka.Stop()) })
	link, _ := startDashboardExample(t, "-brokers", strings.Join(kafka.Addrs(), ","))
	page.Open(link)
	page.Await("#instances tbody tr", "east", "west", "running 4 4")
	page.Await("#keys", "flour")

	// A broker that is suspended keeps its connections, and answers nothing.
	apptest.Must(t, syscall.Kill(kafka.PID(0), syscall.SIGSTOP))
	page.Await("#health", "Kafka is out of reach")
	apptest.Must(t, syscall.Kill(kafka.PID(0), syscall.SIGCONT))
	page.Await("#health, #tile-tasks", "Running", "8 of 8 on 2 instances")

	kafka.Kill(0)
	killedAt := time.Now()
	page.Await("#connection", "No broker has answered for")
	t.Logf("the page has told of the outage after %v", time.Since(killedAt))
	wantStale(t, page)
	wantFit(t, page, "outage")

	// After a minute the instance no longer trusts its listing of the group.
	page.Await("#notices", "it is Kafka that lists the others")
	page.Await("#health", "Kafka is out of reach")
	wantStale(t, page)
	page.Screenshot("outage-long")

	apptest.Must(t, kafka.Restart(t.Context(), 0))
	// Kafka 4.4 can drop a transaction's markers as it restarts (KAFKA-20734). The page must then name each
	// hanging transaction, and ending those that it names must be enough.
	admin := kadm.NewClient(kafkatest.Client(t, kafka.Addrs()))
	kafkatest.Eventually(t, "every task to run, or the page to name a hanging transaction", func() bool {
		abortNamedTransactions(t, admin, strings.Join(page.Texts("#notices"), "\n"))
		shown := strings.Join(page.Texts("#health, #tile-tasks"), "\n")
		return strings.Contains(shown, "Running") && strings.Contains(shown, "8 of 8 on 2 instances")
	})
	apptest.Equal(t, page.Texts(".alarm, main.stale"), nil)
}

// abortNamedTransactions aborts each in all of its partitions. The outcomes do not matter, as the example's results are not checked.
func abortNamedTransactions(t *testing.T, admin *kadm.Client, notices string) {
	t.Helper()
	if !strings.Contains(notices, "has a hanging transaction") {
		return
	}
	topics, err := admin.ListTopicsWithInternal(t.Context())
	apptest.Must(t, err)
	producers, err := admin.DescribeProducers(t.Context(), topics.TopicsSet())
	apptest.Must(t, err)
	producers.EachProducer(func(p kadm.DescribedProducer) {
		named := strings.Contains(notices, fmt.Sprintf("of producer %d at epoch %d ", p.ProducerID, p.ProducerEpoch))
		if named && p.CurrentTxnStartOffset >= 0 {
			kafkatest.EndHanging(t, admin, p.Topic, p.Partition, p.CurrentTxnStartOffset, kgo.TryAbort)
			t.Logf("aborted the hanging transaction of producer %d in %s partition %d", p.ProducerID, p.Topic, p.Partition)
		}
	})
}
