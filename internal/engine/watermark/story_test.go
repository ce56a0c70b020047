package watermark

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/topology"
)

// story scripts what Kafka holds for an application, and polls it. Topics go by their short names.
type story struct {
	t        *testing.T
	layout   *topology.Layout
	config   Config
	resolver *Resolver
	exchange *Exchange
	wall     int64
	topics   map[string][]Partition
	last     *Snapshot
	// order and drain go into each poll.
	order *orders.Order
	drain orders.Phase
}

const app = "app"

// pipeline lists the nodes of a topology as they are added.
type pipeline []*topology.Node

func (p *pipeline) add(n *topology.Node, inputs ...*topology.Node) *topology.Node {
	for _, in := range inputs {
		n.Inputs = append(n.Inputs, topology.Edge{From: in})
	}
	*p = append(*p, n)
	return n
}

func (p *pipeline) source(topic string) *topology.Node {
	return p.add(&topology.Node{Source: &topology.Source{Topics: []string{topic}}})
}

func (p *pipeline) repartition(name string, from *topology.Node) *topology.Node {
	r := &topology.Repartition{Name: name}
	p.add(&topology.Node{Name: name, Sink: &topology.Sink{Repartition: r}}, from)
	return p.add(&topology.Node{Name: name, Source: &topology.Source{Repartition: r}})
}

// finalWindows adds a step that has a clock, and holds results.
func (p *pipeline) finalWindows(name string, from ...*topology.Node) *topology.Node {
	n := p.add(&topology.Node{Name: name, Timing: topology.Timing{Clocked: true, Holds: true}}, from...)
	n.DeclareClock(name)
	return n
}

func (p *pipeline) redate(from *topology.Node) *topology.Node {
	return p.add(&topology.Node{Timing: topology.Timing{ShiftsTime: true}}, from)
}

// tell starts a story in which every topic has two partitions, and the idle period is a second.
func tell(t *testing.T, build func(*pipeline)) *story {
	t.Helper()
	var nodes pipeline
	build(&nodes)
	plan, err := topology.Compile(nodes, topology.Policies{})
	if err != nil {
		t.Fatal(err)
	}
	s := &story{t: t, config: Config{IdleAfter: time.Second}, exchange: NewExchange(), topics: map[string][]Partition{}}
	s.layout, err = plan.Layout(app, map[string]int32{"orders": 2, "payments": 2, "clicks": 2})
	if err != nil {
		t.Fatal(err)
	}
	s.restart()
	for topic, count := range s.resolver.Topics() {
		s.topics[topic] = make([]Partition, count)
	}
	return s
}

// restart replaces the resolver by one that remembers nothing.
func (s *story) restart() { s.resolver = NewResolver(s.layout, s.config) }

func (s *story) partition(topic string, number int) *Partition {
	if s.topics[topic] == nil {
		topic = app + "-" + topic
	}
	return &s.topics[topic][number]
}

// arrive appends records to a partition.
func (s *story) arrive(topic string, partition int, records int64) {
	s.partition(topic, partition).End += records
}

type numbers = map[string]int64

// commit has a partition's task commit so many more records, of which the latest is dated time.
func (s *story) commit(topic string, partition int, records, time int64, named numbers) {
	p := s.partition(topic, partition)
	p.Committed += records
	p.Metadata = offsetmeta.Encode(time, named)
}

// process has a record arrive, and be committed at once.
func (s *story) process(topic string, partition int, time int64, named numbers) {
	s.arrive(topic, partition, 1)
	s.commit(topic, partition, 1, time, named)
}

// pollAfter lets time pass, and polls.
func (s *story) pollAfter(pause time.Duration) {
	s.wall += pause.Milliseconds()
	s.last = s.resolver.Resolve(Poll{Stamp: s.exchange.Stamp(), Wall: s.wall, Topics: s.topics, Order: s.order, Drain: s.drain})
}

func (s *story) poll() { s.pollAfter(0) }

func (s *story) topic(name string) *Topic {
	for r, topic := range s.last.Internal {
		if r.Name == name {
			return topic
		}
	}
	panic(fmt.Sprintf("topic %q has no watermark", name))
}

const none = record.NoTime

func (s *story) wantWatermark(topic string, want int64) {
	s.t.Helper()
	equal(s.t, s.topic(topic).Progress.Watermark, want)
}

func names(ids []taskid.ID) (all []string) {
	for _, id := range ids {
		all = append(all, id.String())
	}
	return all
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}
