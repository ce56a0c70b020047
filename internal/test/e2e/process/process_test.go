package process

import (
	"bufio"
	"encoding/json/v2"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// waitLimit bounds each wait, which may be for gigabytes to move.
const waitLimit = 10 * time.Minute

type process struct {
	t       testing.TB
	job     job
	command *exec.Cmd
	logFile string
	latest  atomic.Pointer[report]
	// peakKiB is the peak of resident memory, where Linux tells it.
	peakKiB atomic.Int64
	exited  chan struct{}
}

func start(t testing.TB, j job, env ...string) *process {
	t.Helper()
	if j.Dir == "" {
		j.Dir = t.TempDir()
	}
	p := &process{t: t, job: j, command: exec.Command(os.Args[0]), logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	p.latest.Store(&report{})
	text, err := json.Marshal(j)
	apptest.Must(t, err)
	log, err := os.Create(p.logFile)
	apptest.Must(t, err)
	defer log.Close()
	p.command.Env = slices.Concat(os.Environ(), env, []string{childEnv + "=" + string(text)})
	p.command.Stderr = log
	out, err := p.command.StdoutPipe()
	apptest.Must(t, err, p.command.Start())
	go func() {
		defer close(p.exited)
		lines := bufio.NewScanner(out)
		for lines.Buffer(nil, 16<<20); lines.Scan(); p.notePeak() {
			if r := new(report); json.Unmarshal(lines.Bytes(), r) == nil {
				p.latest.Store(r)
			}
		}
		_ = p.command.Wait()
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("a process logged:\n%s", p.log())
		}
	})
	return p
}

// notePeak reads /proc, because the peak that wait returns starts at the parent's.
func (p *process) notePeak() {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(p.command.Process.Pid) + "/status")
	if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
		peak, _ := strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
		p.peakKiB.Store(peak)
	}
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

func (p *process) kill() {
	_ = p.command.Process.Kill()
	<-p.exited
}

// wait waits for a clean exit, and returns the CPU time that the process used.
func (p *process) wait() time.Duration {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(waitLimit):
		p.t.Fatal("the process is still running")
	}
	state := p.command.ProcessState
	if !state.Success() {
		p.t.Fatalf("the process ended with %v", state)
	}
	return state.UserTime() + state.SystemTime()
}

func (p *process) stop() {
	p.t.Helper()
	apptest.Must(p.t, p.command.Process.Signal(syscall.SIGTERM))
	p.wait()
}

func (p *process) until(what string, holds func(*report) bool) {
	p.t.Helper()
	for deadline := time.After(waitLimit); !holds(p.latest.Load()); {
		select {
		case <-p.exited:
			p.t.Fatalf("waiting for %s, but the process ended with %v", what, p.command.ProcessState)
		case <-deadline:
			p.t.Fatalf("gave up waiting for %s: %+v", what, p.latest.Load())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (r *report) running() (ids []streams.TaskID) {
	for _, task := range r.Status.Tasks {
		if task.Running {
			ids = append(ids, task.ID)
		}
	}
	return ids
}

func (p *process) runs(count int) {
	p.t.Helper()
	p.until(strconv.Itoa(count)+" running tasks", func(r *report) bool {
		return r.Status.State == streams.Running && len(r.running()) == count
	})
}

// newJob makes a workload's topics.
func newJob(t testing.TB, brokers []string, workload string, partitions int32) job {
	t.Helper()
	id := kafkatest.Name("trial")
	j := job{Workload: workload, ID: id, In: id + ".in", Other: id + ".other", Out: id + ".out", Brokers: brokers}
	kafkatest.CreateTopic(t, brokers, j.In, partitions)
	kafkatest.CreateTopic(t, brokers, j.Out, partitions)
	return j
}

// load writes records, placed by key, and waits until Kafka has them.
func load(t testing.TB, brokers []string, topic string, count int, record func(i int) (key string, value []byte), options ...kgo.Opt) {
	t.Helper()
	loadAt(t, brokers, topic, count, time.Time{}, record, options...)
}

// loadAt is load with a timestamp. The zero time is the present.
func loadAt(
	t testing.TB, brokers []string, topic string, count int, at time.Time, record func(i int) (key string, value []byte),
	options ...kgo.Opt,
) {
	t.Helper()
	client := kafkatest.Client(t, brokers,
		append(options, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.MaxBufferedBytes(64<<20))...)
	defer client.Close()
	var written kgo.FirstErrPromise
	for i := range count {
		key, value := record(i)
		client.Produce(t.Context(), &kgo.Record{Topic: topic, Key: []byte(key), Value: value, Timestamp: at}, written.Promise())
	}
	apptest.Must(t, written.Err())
}

func key(i int) string { return "key-" + strconv.Itoa(i) }

// noise makes values that do not compress.
type noise struct{ *rand.ChaCha8 }

func newNoise() noise { return noise{rand.NewChaCha8([32]byte{})} }

func (n noise) bytes(size int) []byte {
	value := make([]byte, size)
	_, _ = n.Read(value)
	return value
}

// fastBroker starts Apache Kafka with its optimizing compiler on, unless the environment names brokers.
func fastBroker(b *testing.B) []string {
	b.Helper()
	if kafkatest.Real() {
		return kafkatest.Brokers(b)
	}
	if _, err := kafkatest.Classpath(); err != nil {
		b.Skip(err)
	}
	cluster, err := kafkatest.Start(b.Context(), kafkatest.Config{JVMFlags: []string{"-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g"}})
	apptest.Must(b, err)
	b.Cleanup(func() { apptest.Must(b, cluster.Stop()) })
	return cluster.Addrs()
}
