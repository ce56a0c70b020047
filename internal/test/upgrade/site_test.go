package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/testutil"
)

const (
	// stepInterval is well under InputIdleAfter. So while input flows, only watermarks close windows, and idleness cannot.
	stepInterval = 200 * time.Millisecond
	// stageMillis is the event time that a stage covers. It holds a whole window of each size.
	stageMillis = 16 * stepMillis
)

// site is one application id, with its topics, its registry and its processes.
// Only the test's goroutine uses it.
type site struct {
	t         *testing.T
	id, dir   string
	brokers   []string
	client    *kgo.Client
	registry  *testutil.Registry
	processes []*process

	input *input
	want  expectation
	got   received
	// regions holds the last row of each key of the one output that is a table.
	regions map[string]string
}

func newSite(t *testing.T) *site {
	t.Helper()
	if *programs == "" || !kafkatest.Real() {
		t.Skip("needs the release's build and Apache Kafka: run `make upgrade`")
	}
	t.Parallel()
	s := &site{
		t:        t,
		id:       kafkatest.Name("upgrade"),
		dir:      t.TempDir(),
		brokers:  kafkatest.Brokers(t),
		registry: testutil.NewRegistry(t),
		input:    newInput(*seed),
		got:      received{},
		regions:  map[string]string{},
	}
	s.createTopics(s.id, inputTopics)
	s.client = kafkatest.Client(t, s.brokers,
		kgo.ConsumeTopics(s.createOutputs(s.id)...),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	t.Cleanup(func() { verdict.add(t, len(s.input.sent), len(s.got)) })
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) createTopics(prefix string, names []string) (topics []string) {
	for _, name := range names {
		kafkatest.CreateTopic(s.t, s.brokers, prefix+"."+name, partitions)
		topics = append(topics, prefix+"."+name)
	}
	return topics
}

func (s *site) createOutputs(prefix string) []string {
	return s.createTopics(prefix, append(slices.Clone(streamOutputs), "regions"))
}

// send produces one step of input.
func (s *site) send() {
	s.t.Helper()
	var records []*kgo.Record
	for _, e := range s.input.step() {
		record, err := e.record(s.id)
		s.must(err)
		records = append(records, record)
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), kafkatest.Timeout)
	defer cancel()
	s.must(s.client.ProduceSync(ctx, records...).FirstErr())
	s.want = expect(s.input.sent)
}

// receive reads the output for one step's time.
func (s *site) receive() {
	ctx, cancel := context.WithTimeout(s.t.Context(), stepInterval)
	defer cancel()
	for ctx.Err() == nil {
		s.client.PollFetches(ctx).EachRecord(s.note)
	}
}

func (s *site) note(record *kgo.Record) {
	value, build, _ := strings.Cut(string(record.Value), "@")
	r := result{output: strings.TrimPrefix(record.Topic, s.id+"."), key: string(record.Key), value: value}
	if r.output == "regions" {
		s.regions[r.key] = r.value
		return
	}
	s.got[r] = append(s.got[r], build)
	if r.output == "customers" {
		s.input.customers = append(s.input.customers, r.key)
	}
}

// await reads output until nothing is lacking. It fails at the first wrong result, or unexpected exit.
func (s *site) await(what string, lacking func() []string) {
	s.t.Helper()
	started := time.Now()
	for {
		s.receive()
		s.failOn("while waiting for "+what, s.want.wrong(s.got))
		for _, p := range s.processes {
			if !p.mayExit && p.hasExited() {
				s.t.Fatalf("while waiting for %s, the %s build stopped: %v", what, p.build, p.err)
			}
		}
		lacks := lacking()
		if len(lacks) == 0 {
			s.t.Logf("%4.1f s for %s", time.Since(started).Seconds(), what)
			return
		}
		if time.Since(started) > kafkatest.Timeout {
			s.failOn("gave up waiting for "+what, lacks)
		}
	}
}

// flowUntil is await with input flowing.
func (s *site) flowUntil(what string, lacking func() []string) {
	s.t.Helper()
	s.await(what, func() []string {
		s.send()
		return lacking()
	})
}

func (s *site) failOn(what string, problems []string) {
	s.t.Helper()
	const shown = 10
	if len(problems) > 0 {
		s.t.Fatalf("%s: %d problems:\n%s", what, len(problems), strings.Join(problems[:min(len(problems), shown)], "\n"))
	}
}

func unless(holds bool, problem string) []string {
	if holds {
		return nil
	}
	return []string{problem}
}

// stage sends a stage of input, and goes on until all results up to its end have come. The input
// after it leaves windows open, orders unmatched and sums suppressed, for whoever runs next.
func (s *site) stage(what string) {
	s.t.Helper()
	end := s.input.now + stageMillis
	s.flowUntil(what, func() []string {
		return append(unless(s.input.now > end+stageMillis/2, "the stage's input"), s.want.missing(s.got, streamOutputs, end)...)
	})
}

// settleTable pauses the input until the regions' sums are those of all of it.
func (s *site) settleTable() {
	s.t.Helper()
	s.await("the regions' sums", s.regionProblems)
}

func (s *site) regionProblems() []string {
	want := expectRegions(s.input.sent)
	return unless(maps.Equal(s.regions, want), fmt.Sprintf("the regions are %v, want %v", s.regions, want))
}

// stop ends an instance cleanly, with input flowing.
func (s *site) stop(p *process) {
	s.t.Helper()
	p.signal(syscall.SIGTERM)
	s.awaitSuccess(p, "stop")
}

// execute runs one of a build's commands to its end, with input flowing.
func (s *site) execute(build, command string) {
	s.t.Helper()
	p := s.start(build, command)
	p.mayExit = true
	s.awaitSuccess(p, command)
}

func (s *site) awaitSuccess(p *process, action string) {
	s.t.Helper()
	s.flowUntil(fmt.Sprintf("the %s build to %s", p.build, action), func() []string { return unless(p.hasExited(), "it still runs") })
	if p.err != nil {
		s.t.Fatalf("the %s build failed to %s: %v", p.build, action, p.err)
	}
}

// finish has the last instance complete the work, stops it, and compares all that was ever committed.
func (s *site) finish(p *process, schemas map[string][]int) {
	s.t.Helper()
	end := s.input.now + stageMillis
	s.stage("the new build's results")
	s.settleTable()
	p.signal(syscall.SIGTERM)
	s.await("the last stop", func() []string { return unless(p.hasExited(), "it still runs") })
	s.must(p.err)

	clear(s.got)
	clear(s.regions)
	for _, topic := range s.client.GetConsumeTopics() {
		for _, record := range kafkatest.ReadAll(s.t, s.brokers, topic) {
			s.note(record)
		}
	}
	s.failOn("at the end", slices.Concat(s.want.wrong(s.got), s.want.missing(s.got, streamOutputs, end), s.regionProblems()))
	if now := s.schemas(); !maps.EqualFunc(now, schemas, slices.Equal) {
		s.t.Errorf("the release registered the versions %v, and now there are %v", schemas, now)
	}
}

// schemas returns the registry's versions by subject. Each of the three formats must be among them.
func (s *site) schemas() map[string][]int {
	s.t.Helper()
	client, err := sr.NewClient(sr.URLs(s.registry.URL()))
	s.must(err)
	versions := map[string][]int{}
	formats := map[sr.SchemaType]bool{}
	for _, subject := range s.registry.Subjects() {
		versions[subject], err = client.SubjectVersions(s.t.Context(), subject)
		s.must(err)
		first, err := client.SchemaByVersion(s.t.Context(), subject, 1)
		s.must(err)
		formats[first.Type] = true
	}
	if !formats[sr.TypeAvro] || !formats[sr.TypeProtobuf] || !formats[sr.TypeJSON] {
		s.t.Fatalf("the registry has only the formats %v, in %v", formats, versions)
	}
	return versions
}
