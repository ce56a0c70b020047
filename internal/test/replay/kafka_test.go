package replay

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

const (
	// keepForever stops the broker from deleting records for their old timestamps.
	keepForever = "retention.ms=-1"
	// wavePeriod is many commit intervals, so that tables seldom coalesce two waves of sentinels.
	wavePeriod = 200 * time.Millisecond
)

// brokerRun is a case in the whole runtime, where the order of tasks and the commits are left to chance. The test's goroutine owns it.
type brokerRun struct {
	Case
	t        *testing.T
	site     *apptest.Site
	app      *application
	producer *kgo.Client
	// instances has the running one last.
	instances []*apptest.Instance
	// steps gives the step of each output topic, and got the results that have been read.
	steps map[string]int
	got   [][]batch.Record
}

// runOnKafka runs a case on kfake or Apache Kafka. Any feed but a backlog is live.
func runOnKafka(t *testing.T, c Case) {
	t.Parallel()
	expected, err := c.expected()
	apptest.Must(t, err)
	r := newBrokerRun(t, c)
	global, input := c.split()
	r.send(global)
	// Nothing keeps a live partition from going idle.
	if c.Feed == Backlog || !expected.Pauses {
		r.send(append(input, c.wave(0)...))
		r.start()
	} else {
		r.start()
		r.running().Until("the tasks to run", func() bool { return r.running().Ready() == nil })
		r.send(input[:len(input)/2])
		if c.Restarts {
			r.running().Stop()
			r.start()
		}
		r.send(append(input[len(input)/2:], c.wave(0)...))
	}
	r.awaitResults(expected)
	r.running().Stop()

	// Anything that came after the right results counts too.
	r.got = make([][]batch.Record, len(c.Steps))
	for topic := range r.steps {
		r.add(kafkatest.ReadAll(t, r.site.Brokers, topic))
	}
	if d := compare(expected, r.got, r.counts()); d != nil {
		t.Errorf("\n%v\n%s", c, d.Details())
	}
}

func newBrokerRun(t *testing.T, c Case) *brokerRun {
	site := apptest.SiteOn(t, kafkatest.Brokers(t), 1)
	app, err := build(c.Program, c.OnDisk, site.ID+".", noFault)
	apptest.Must(t, err)
	r := &brokerRun{Case: c, t: t, site: site, app: app, steps: map[string]int{}, got: make([][]batch.Record, len(c.Steps))}
	r.producer = kafkatest.Client(t, site.Brokers, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.ProducerLinger(0))
	for i, s := range c.Steps {
		if len(s.In) == 0 {
			kafkatest.CreateTopic(t, site.Brokers, app.input(i).Name(), int32(c.Partitions), keepForever)
		}
		if s.Op != batch.Global {
			kafkatest.CreateTopic(t, site.Brokers, app.output(i).Name(), 1, keepForever)
			r.steps[app.output(i).Name()] = i
		}
	}
	return r
}

// start begins with an empty state directory.
func (r *brokerRun) start() { r.instances = append(r.instances, r.site.Start(r.app.topology)) }

func (r *brokerRun) running() *apptest.Instance { return r.instances[len(r.instances)-1] }

func (r *brokerRun) counts() (all streams.Counts) {
	for _, in := range r.instances {
		all.Dropped = append(all.Dropped, in.Status().Counts.Dropped...)
	}
	return all
}

// send writes one record at a time, so that none is readable before an earlier one of another partition.
func (r *brokerRun) send(input []batch.Input) {
	for _, in := range input {
		out := &kgo.Record{Topic: r.app.input(in.Source).Name(), Key: []byte(in.Key), Timestamp: time.UnixMilli(in.Time)}
		if !in.Deleted {
			var err error
			out.Value, err = serde.Int64().Encode(serde.Context{}, nil, in.Value)
			apptest.Must(r.t, err)
		}
		apptest.Must(r.t, r.producer.ProduceSync(r.t.Context(), out).FirstErr())
	}
}

// awaitResults sends waves of sentinels until the results are right, a record is late, or time is up.
func (r *brokerRun) awaitResults(expected batch.Expected) {
	consumer := kafkatest.Client(r.t, r.site.Brokers, kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeTopics(slices.Collect(maps.Keys(r.steps))...))
	deadline := time.Now().Add(kafkatest.Timeout)
	for number := 1; time.Now().Before(deadline); number++ {
		ctx, cancel := context.WithTimeout(r.t.Context(), wavePeriod)
		for ctx.Err() == nil {
			r.add(consumer.PollFetches(ctx).Records())
		}
		cancel()
		r.running().Until("the instance to be alive", func() bool { return true })
		d := compare(expected, r.got, r.counts())
		if d == nil && number >= waves(r.Steps) || d != nil && len(d.Late) > 0 {
			return
		}
		r.send(r.wave(number))
	}
}

func (r *brokerRun) add(records []*kgo.Record) {
	for _, raw := range records {
		step := r.steps[raw.Topic]
		key := string(raw.Key)
		if keys := r.app.steps[step].windowKeys; keys != nil {
			window, err := keys.Decode(serde.Context{}, raw.Key)
			apptest.Must(r.t, err)
			key = windowKey(window)
		}
		var value int64
		if raw.Value != nil {
			var err error
			value, err = serde.Int64().Decode(serde.Context{}, raw.Value)
			apptest.Must(r.t, err)
		}
		r.got[step] = appendResult(r.got[step], key, value, raw.Timestamp, raw.Value == nil)
	}
}

func TestFinalWindowsOnKafka(t *testing.T) {
	for _, feed := range []Feed{Live, Backlog} {
		c := smallCase()
		c.Feed = feed
		t.Run(string(feed), func(t *testing.T) { runOnKafka(t, c) })
	}
}
