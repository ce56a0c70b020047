package process

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func TestCountsAreExactThroughTenKills(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("needs Apache Kafka: run `make test-kafka`")
	}
	const kills, perKill, perChunk, words = 10, 100_000, 10_000, 50_000
	brokers, random := kafkatest.Brokers(t), rand.New(rand.NewPCG(1, 2))
	j, want, sent := newJob(t, brokers, "regroup", 4), map[string]int64{}, 0
	feed := func() {
		load(t, brokers, j.In, perChunk, func(i int) (string, []byte) {
			word := key(random.IntN(1 + random.IntN(words)))
			want[word]++
			return key(sent + i), []byte(word)
		}, kgo.ProducerLinger(0))
		sent += perChunk
	}
	var pair [2]*process
	for i, name := range []string{"a", "b"} {
		j.Instance = name
		pair[i] = start(t, j)
	}
	// A clean stop puts state on disk for certain, so any restore from zero after it is a wipe.
	var onDisk [2][]streams.TaskID
	for _, p := range pair {
		p.runs(4)
	}
	feed()
	site := &apptest.Site{T: t, Brokers: brokers, ID: j.ID, Admin: kadm.NewClient(kafkatest.Client(t, brokers))}
	drain := func() {
		for _, topic := range []string{j.In, j.ID + "-counts-repartition"} {
			pair[0].until("all of "+topic, func(*report) bool { return site.HasCommittedAll(topic) })
		}
	}
	drain()
	for i, p := range pair {
		onDisk[i] = p.latest.Load().running()
		p.stop()
		pair[i] = start(t, p.job)
		pair[i].runs(4)
	}

	tails := 0
	checkKept := func(i int) {
		for _, restore := range pair[i].latest.Load().Restores {
			if restore.From > 0 {
				tails++
			} else if slices.Contains(onDisk[i], restore.Task) {
				t.Errorf("task %s was restored from nothing, though its directory was kept", restore.Task)
			}
		}
		if strings.Contains(pair[i].log(), "rebuilding") {
			t.Error("a restart threw its state away")
		}
	}
	for kill := range kills {
		i := random.IntN(2)
		victim := pair[i]
		victim.runs(4)
		// The kill lands just after a chunk, while there is work in every stage.
		before := victim.latest.Load().Status.Counts.Processed
		for fed := 0; fed < perKill || victim.latest.Load().Status.Counts.Processed == before; fed += perChunk {
			feed()
		}
		victim.kill()
		checkKept(i)
		if kill == kills-1 {
			apptest.Must(t, os.RemoveAll(victim.job.Dir))
			onDisk[i] = nil
		}
		pair[i] = start(t, victim.job)
	}
	feed()
	drain()
	for i, p := range pair {
		p.runs(4)
		checkKept(i)
		if restores := p.latest.Load().Restores; onDisk[i] == nil &&
			!slices.ContainsFunc(restores, func(r streams.StoreProgress) bool { return r.From == 0 && r.Records > 0 }) {
			t.Errorf("the process whose directory was deleted restored %+v", restores)
		}
	}
	apptest.Equal(t, apptest.LatestCounts(kafkatest.ReadAll(t, brokers, j.Out)), want)
	if tails == 0 {
		t.Error("no kill left a changelog tail to restore")
	}
	t.Logf("%d records, %d keys, %d kills, %d tails restored", sent, len(want), kills, tails)
}
