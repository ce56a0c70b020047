package takeover_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// classPathEnv is set by `make takeover`.
const classPathEnv = "MILLRACE_TEST_JAVA"

// jvm runs java/Legacy.java.
type jvm struct {
	commands io.Writer
	answers  *bufio.Reader
}

func startJVM(t *testing.T) *jvm {
	if os.Getenv(classPathEnv) == "" || !kafkatest.Real() {
		t.Skip("it needs Kafka Streams: run make takeover")
	}
	cmd := exec.Command("java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", os.Getenv(classPathEnv), "Legacy", strings.Join(kafkatest.Brokers(t), ","), t.TempDir())
	cmd.Stderr = t.Output()
	commands, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	apptest.Must(t, inErr, outErr, cmd.Start())
	t.Cleanup(func() {
		_ = commands.Close()
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
	})
	return &jvm{commands: commands, answers: bufio.NewReader(answers)}
}

func (j *jvm) do(s *apptest.Site, verb string, settings ...string) {
	s.T.Helper()
	_, err := fmt.Fprintln(j.commands, strings.Join(slices.Concat([]string{verb, s.ID}, settings), " "))
	apptest.Must(s.T, err)
	_, err = j.answers.ReadString('\n')
	apptest.Must(s.T, err)
}

var (
	finalOutputs   = []string{"hopping", "sliding", "visits", "held", "regrouped"}
	updatedOutputs = []string{"users", "pages", "sessions"}
)

// twin is the topology of java/Legacy.java. It counts the records that it reads.
func twin(s *apptest.Site, read *atomic.Int64) *streams.Topology {
	const size, grace, gap = 10 * time.Second, 2 * time.Second, 3 * time.Second
	windows, sessions, final := streams.TumblingWindows(size).WithGrace(grace), streams.SessionWindows(gap).
		WithGrace(grace), streams.FinalResults()
	byTime, bySession := streams.WindowedSerde(serde.String(), windows), streams.SessionSerde(serde.String())
	write := func(table streams.WindowedTable[string, int64], keys serde.Serde[streams.Windowed[string]], name string) {
		table.To(streams.NewTopic(s.ID+"."+name, keys, serde.Int64()))
	}
	byPage := func(_, page string) string { return page }
	b := streams.NewBuilder()
	in := b.Stream(text(s.In)).Peek(func(string, string) { read.Add(1) })
	byUser := in.GroupByKey()
	byUser.Count("users").ToStream().To(numbers(s.ID + ".users"))
	in.GroupBy(byPage).Count("pages").ToStream().To(numbers(s.ID + ".pages"))
	write(byUser.WindowedBy(streams.HoppingWindows(size, size/2).WithGrace(grace)).Count("hopping", final), byTime, "hopping")
	write(byUser.WindowedBy(streams.SlidingWindows(gap).WithGrace(grace)).Count("sliding", final), byTime, "sliding")
	write(byUser.SessionedBy(sessions).Count("visits", final), bySession, "visits")
	write(byUser.SessionedBy(sessions).Count("sessions"), bySession, "sessions")
	write(byUser.WindowedBy(windows).Count("held", final), byTime, "held")
	write(b.Stream(text(s.ID+".single")).GroupBy(byPage).WindowedBy(windows).Count("regrouped", final), byTime, "regrouped")
	return build(s, b)
}

type click struct {
	user, page string
	at         time.Time
}

// clicks are out of order by less than the grace period, but for the first of the second
// half. That is late, which only a clock that has been taken over can tell.
func clicks() []click {
	random, began := rand.New(rand.NewPCG(1, 2)), time.Now().Add(-time.Hour).Truncate(time.Minute)
	all := make([]click, 2000)
	for i := range all {
		// Tenths of a second, so that many windows end exactly at a close time.
		at := began.Add(time.Duration(3*i-random.IntN(15)) * 100 * time.Millisecond)
		all[i] = click{user: fmt.Sprint("user", random.IntN(12)), page: fmt.Sprint("page", random.IntN(7)), at: at}
	}
	all[len(all)/2] = click{user: "late", page: "late", at: began}
	return all
}

func newLegacySite(t *testing.T) *apptest.Site {
	s := apptest.SiteOn(t, kafkatest.Brokers(t), 2)
	for _, name := range slices.Concat(finalOutputs, updatedOutputs, []string{"single"}) {
		s.Topic(name, 1)
	}
	return s
}

func send(s *apptest.Site, clicks []click) {
	var records []*kgo.Record
	for _, c := range clicks {
		for _, topic := range []string{s.In, s.ID + ".single"} {
			records = append(records, &kgo.Record{Topic: topic, Key: []byte(c.user), Value: []byte(c.page), Timestamp: c.at})
		}
	}
	kafkatest.Produce(s.T, s.Brokers, records...)
}

// The names that Java generates for the topology.
const (
	generatedUsers     = "KSTREAM-AGGREGATE-STATE-STORE-0000000001"
	generatedRegrouped = "KSTREAM-AGGREGATE-STATE-STORE-0000000030"
)

// process has Java process some clicks, and leaves it running.
func (j *jvm) process(s *apptest.Site, clicks []click, settings ...string) {
	s.T.Helper()
	send(s, clicks)
	j.do(s, "start", settings...)
	for _, topic := range []string{s.In, s.ID + ".single", s.ID + "-pages-repartition", s.ID + "-" + generatedRegrouped + "-repartition"} {
		kafkatest.Eventually(s.T, "Java to commit all of "+topic, func() bool { return s.HasCommittedAll(topic) })
	}
}

// results returns every final result, repeats included, and the last update of the other outputs.
func results(s *apptest.Site) map[string][]string {
	all := map[string][]string{}
	for _, name := range finalOutputs {
		for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.ID+"."+name) {
			all[name] = append(all[name], fmt.Sprintf("%q %x at %d", r.Key, r.Value, r.Timestamp.UnixMilli()))
		}
	}
	for _, name := range updatedOutputs {
		for key, count := range apptest.LatestCounts(kafkatest.ReadAll(s.T, s.Brokers, s.ID+"."+name)) {
			all[name] = append(all[name], fmt.Sprintf("%q %d", key, count))
		}
	}
	for _, lines := range all {
		slices.Sort(lines)
	}
	return all
}

const (
	emitAtOnce = "__emit.interval.ms.kstreams.windowed.aggregation__=0"
	// emitRarely makes Java stop with windows that have closed and have not been emitted.
	emitRarely = "__emit.interval.ms.kstreams.windowed.aggregation__=3600000"
)

func TestHalfInJavaAndHalfInMillraceEqualsAllInJava(t *testing.T) {
	java, input := startJVM(t), clicks()
	classic := []string{"processing.guarantee=exactly_once_v2", "session.timeout.ms=3000", "heartbeat.interval.ms=500"}
	reference := newLegacySite(t)
	java.process(reference, input, append(classic, emitAtOnce)...)
	java.do(reference, "stop")
	want := results(reference)
	apptest.Equal(t, len(want), len(finalOutputs)+len(updatedOutputs))

	for name, settings := range map[string][]string{
		"exactly once": classic, "at least once in a streams group": {"group.protocol=streams"},
	} {
		t.Run(name, func(t *testing.T) {
			if kafkatest.BeforeKafka4() && slices.Contains(settings, "group.protocol=streams") {
				t.Skip("Kafka 3 has only classic groups")
			}
			s, half := newLegacySite(t), len(input)/2
			var read atomic.Int64
			topology := twin(s, &read)
			java.process(s, input[:half/2], append(settings, emitAtOnce)...)
			java.do(s, "stop")
			java.process(s, input[half/2:half], append(settings, emitRarely)...)
			if _, err := admin.PlanTakeover(t.Context(), s.App(topology), admin.TakeoverOptions{}); !errors.Is(err, admin.ErrRunning) {
				t.Fatalf("while Java runs, got %v", err)
			}
			java.do(s, "stop")
			send(s, input[half:])

			apptest.WantError(t, s.Start(topology).Failure(), "committed by Kafka Streams", "takeover")
			_, err := call(s, topology, "takeover", "--wait", "80s", "--yes")
			apptest.WantError(t, err, "missing:users", "rows:"+generatedUsers, "rows:"+generatedRegrouped, "rows:hold-store", "finals:held")
			_, err = call(s, topology, "takeover", "--yes", "--store", "users="+generatedUsers+",regrouped="+generatedRegrouped,
				"--waive", "rows:hold-store,finals:held")
			apptest.Must(t, err)

			in := s.Start(topology)
			s.Drained(in, s.In, s.ID+".single", s.ID+"-pages-repartition")
			in.Until("the regrouped windows", func() bool {
				return len(kafkatest.ReadAll(t, s.Brokers, s.ID+".regrouped")) >= len(want["regrouped"])
			})
			in.Stop()
			apptest.Equal(t, results(s), want)
			apptest.Equal(t, read.Load(), int64(len(input)-half))
			for name, lines := range want {
				t.Logf("%s: %d equal results", name, len(lines))
			}

			send(s, input[len(input)-10:])
			java.do(s, "start", settings...)
			kafkatest.Eventually(t, "Java to commit again", func() bool {
				return s.HasCommittedAll(s.In) && s.HasCommittedAll(s.ID+".single")
			})
			java.do(s, "stop")
			apptest.WantError(t, s.Start(topology).Failure(), "committed by Kafka Streams")
			offsets, err := s.Admin.FetchOffsets(t.Context(), s.ID)
			apptest.Must(t, err)
			if _, entries := offsetmeta.Decode(offsets[s.ID+".single"][0].Metadata); entries.Value("#at") == 0 {
				t.Errorf("Java no longer hands on the entries that it finds: %v", entries)
			}
		})
	}
}
