package parity

import (
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// driverFailure carries a failure of the test driver out of a case.
type driverFailure string

// caseTB stands in for the test that a driver expects.
type caseTB struct{}

func (caseTB) Helper()        {}
func (caseTB) Cleanup(func()) {}
func (caseTB) Fatalf(format string, args ...any) {
	panic(driverFailure(fmt.Sprintf(format, args...)))
}

func rawTopic(name string) streams.Topic[[]byte, []byte] {
	return streams.NewTopic(name, serde.Bytes(), serde.Bytes())
}

// Millrace runs a case in the test driver, with every update forwarded and every record committed.
func Millrace(c Case) Answer { return drive(c, 1, streams.EmitEveryUpdate()) }

// Coalesced runs a case as production does: in larger commits, in which tables forward each key's last update.
func Coalesced(c Case) Answer { return drive(c, c.CommitEvery) }

func drive(c Case, commitEvery int, defaults ...streams.StepOption) (answer Answer) {
	defer func() {
		if value := recover(); value != nil {
			failure, ok := value.(driverFailure)
			if !ok {
				panic(value)
			}
			answer.Error = string(failure)
		}
	}()
	p := assemble(c, defaults...)
	topology, err := p.b.Build()
	if err != nil {
		return Answer{Error: err.Error()}
	}
	options := []testutil.DriverOption{
		testutil.ClockAt(time.UnixMilli(0)), testutil.CommitEvery(commitEvery), testutil.CacheBytes(c.CacheBytes),
	}
	for _, topic := range inputTopics(c.Program) {
		options = append(options, testutil.TopicPartitions(topic, 1))
	}
	d := testutil.NewDriver(caseTB{}, topology, options...)
	defer d.Close()
	for i, event := range c.Events {
		if i > 0 && i == c.RestartAt {
			d.Restart()
		}
		apply(d, event)
		// A restart would read uncommitted input again, merged by timestamp and so in another order.
		if commitEvery > 1 && (i+1 == c.RestartAt || i+1 == len(c.Events)) {
			d.Commit()
		}
		answer.Trace = append(answer.Trace, written(d, p.watch))
	}
	return answer
}

func apply(d *testutil.Driver, event Event) {
	in := event.Input
	if in == nil {
		d.Advance(time.Duration(event.Advance) * time.Millisecond)
		return
	}
	name, value, _ := strings.Cut(in.Headers, "=")
	d.PipeRecords(rawTopic(in.Topic), streams.Record[[]byte, []byte]{
		Key: in.Key, NullKey: in.Key == nil, Value: in.Value, NullValue: in.Value == nil,
		Time: time.UnixMilli(in.Time), Headers: []serde.Header{{Key: name, Value: []byte(value)}},
	})
}

func written(d *testutil.Driver, topics []string) (messages []Message) {
	nullable := func(data []byte, null bool) []byte {
		if null {
			return nil
		}
		return append([]byte{}, data...)
	}
	for _, topic := range topics {
		for _, r := range d.Read(rawTopic(topic)) {
			var headers []string
			for _, h := range r.Headers {
				headers = append(headers, h.Key+"="+string(h.Value))
			}
			messages = append(messages, Message{
				Topic: topic, Key: nullable(r.Key, r.NullKey), Value: nullable(r.Value, r.NullValue),
				Time: r.Time.UnixMilli(), Headers: strings.Join(headers, ","),
			})
		}
	}
	return messages
}
