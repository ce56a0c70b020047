package bench

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

// input is a workload's topics, and the output that they must give.
type input struct {
	workload Workload
	// share is how much of the workload's input this is, from its beginning.
	share float64
	// name starts those of all the input's applications, and of its topics unless they are kept.
	name, main, other string
	epoch             time.Time
	random            *rand.Rand
	records           int64
	want              digest

	// produce is nil while an input that the broker already has is worked out again.
	produce func(*kgo.Record)
	written kgo.FirstErrPromise
	// look adds look-ups to the input of a table join.
	look func(count int)
	// beforeProbes is where the topics of a restore ended before its latest look-ups.
	beforeProbes kadm.Offsets
}

func newInput(w Workload, share float64) *input {
	name := kafkatest.Name(w.Name)
	return &input{
		workload: w, share: share, name: name, main: name + ".in", other: name + ".other", random: rand.New(rand.NewPCG(1, 2)),
		// All timestamps are in the past, and every window and segment begins at the same record each time.
		epoch: time.Now().Add(-time.Hour).Truncate(time.Hour), want: digest{seed: maphash.MakeSeed()},
	}
}

// load writes a share of a workload's input. The caller removes its topics, even after an error.
func (h *Harness) load(ctx context.Context, w Workload, share float64) (*input, error) {
	in := newInput(w, share)
	if h.Keep == "" || share < 1 {
		return in, h.fill(ctx, in, in.main, in.other)
	}
	// The name holds the number of records, so that each scale has topics of its own.
	w.Fill(in)
	prefix := fmt.Sprint("kept.", h.Keep, ".", w.Name, ".", in.records, ".")
	kept := []string{fmt.Sprint(prefix, in.epoch.Unix(), ".other")}
	in.other = kept[0]
	if w.Restores { // Each round adds look-ups, so only the table is kept.
		if err := h.create(ctx, w.Partitions, in.main); err != nil {
			return in, err
		}
	} else {
		in.main = fmt.Sprint(prefix, in.epoch.Unix(), ".in")
		kept = append(kept, in.main)
	}
	if h.countRecords(ctx, kept) == in.records {
		in.connect(ctx, h.client)
		return in, nil
	}
	if err := h.remove(ctx, prefix); err != nil {
		return in, err
	}
	again := newInput(w, share)
	again.name, again.main, again.other, again.epoch = in.name, in.main, in.other, in.epoch
	return again, h.fill(ctx, again, kept...)
}

// countRecords returns zero for topics that do not exist.
func (h *Harness) countRecords(ctx context.Context, topics []string) (records int64) {
	if ends, err := h.ends(ctx, topics...); err == nil {
		ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
	}
	return records
}

func (h *Harness) fill(ctx context.Context, in *input, newTopics ...string) error {
	if err := h.create(ctx, in.workload.Partitions, newTopics...); err != nil {
		return err
	}
	in.connect(ctx, h.client)
	in.workload.Fill(in)
	return in.written.Err()
}

func (in *input) connect(ctx context.Context, client *kgo.Client) {
	in.produce = func(r *kgo.Record) { client.Produce(ctx, r, in.written.Promise()) }
}

// part returns the input's share of a number of records.
func (in *input) part(records int) int { return int(math.Ceil(float64(records) * in.share)) }

// upTo returns a random length of time.
func (in *input) upTo(most time.Duration) time.Duration {
	return time.Duration(in.random.Int64N(int64(most)))
}

func (in *input) send(topic, key, value string, at time.Duration) {
	in.sendBy(key, topic, key, value, at)
}

// byKey is Java's partitioner. It has no state for a record with a key.
var byKey = kgo.StickyKeyPartitioner(nil).ForTopic("")

// sendBy writes a record to the partition of another key.
func (in *input) sendBy(partitionKey, topic, key, value string, at time.Duration) {
	in.records++
	if in.produce == nil {
		return
	}
	r := &kgo.Record{Topic: topic, Key: []byte(partitionKey), Value: []byte(value), Timestamp: in.epoch.Add(at).Truncate(time.Millisecond)}
	r.Partition = int32(byKey.Partition(r, int(in.workload.Partitions)))
	if key != partitionKey {
		r.Key = []byte(key)
	}
	in.produce(r)
}

// probes is how many rows a restored table is asked for.
const probes = 5000

// probe adds look-ups to the input of a restore. The runs that follow must give their results alone.
func (h *Harness) probe(ctx context.Context, in *input) error {
	ends, err := h.ends(ctx, in.main, in.other)
	if err != nil {
		return err
	}
	in.beforeProbes = ends.Offsets()
	in.want = digest{seed: in.want.seed}
	in.look(probes)
	return in.written.Err()
}

// create returns once the broker serves the topics, which is a moment after it has made them.
func (h *Harness) create(ctx context.Context, partitions int32, topics ...string) error {
	ctx, cancel := context.WithTimeout(ctx, h.Limit)
	defer cancel()
	admin := kadm.NewClient(h.client)
	created, err := admin.CreateTopics(ctx, partitions, 1, nil, topics...)
	if err := errors.Join(err, created.Error()); err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if ends, err := h.ends(ctx, topics...); err == nil && len(ends) == len(topics) {
			break
		}
	}
	return ctx.Err()
}

const removalLimit = 30 * time.Second

// remove deletes the topics that start with prefix, even after an interrupt.
func (h *Harness) remove(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalLimit)
	defer cancel()
	admin := kadm.NewClient(h.client)
	topics, err := admin.ListTopics(ctx)
	for _, name := range topics.Names() {
		if strings.HasPrefix(name, prefix) {
			// The list may be a cached one.
			if _, deleteErr := admin.DeleteTopic(ctx, name); !errors.Is(deleteErr, kerr.UnknownTopicOrPartition) {
				err = errors.Join(err, deleteErr)
			}
			h.client.PurgeTopicsFromClient(name)
		}
	}
	return err
}
