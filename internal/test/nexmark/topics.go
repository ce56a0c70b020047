package nexmark

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/examples/nexmark/events"
)

// broker is the harness's own connection to Kafka.
type broker struct {
	address string
	// pid is zero if the broker's process is not known.
	pid    int
	client *kgo.Client
	admin  *kadm.Client
}

func connect(address string, pid int) (*broker, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedBytes(64<<20), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return nil, err
	}
	return &broker{address: address, pid: pid, client: client, admin: kadm.NewClient(client)}, nil
}

// create returns once the broker serves the topic, which is a moment after it has made it.
func (b *broker) create(ctx context.Context, topic string, partitions int32) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// The events are dated in the past, so any limit on their age would delete them.
	if _, err := b.admin.CreateTopic(ctx, partitions, 1, map[string]*string{"retention.ms": new("-1")}, topic); err != nil {
		return fmt.Errorf("create %s: %w", topic, err)
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if ends, err := listed(b.admin.ListEndOffsets(ctx, topic)); err == nil && len(ends[topic]) == int(partitions) {
			return nil
		}
	}
	return fmt.Errorf("wait for the leaders of %s: %w", topic, ctx.Err())
}

// listed turns the error of any partition into that of the call.
func listed(offsets kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	return offsets, errors.Join(err, offsets.Error())
}

func (b *broker) topics(ctx context.Context, prefix string) (names []string, err error) {
	all, err := b.admin.ListTopics(ctx)
	for _, name := range all.Names() {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names, err
}

// remove deletes the topics that start with prefix, even if the context has ended.
func (b *broker) remove(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	names, err := b.topics(ctx, prefix)
	for _, name := range names {
		// The list may be a cached one.
		if _, deleteErr := b.admin.DeleteTopic(ctx, name); !errors.Is(deleteErr, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, deleteErr)
		}
	}
	b.client.PurgeTopicsFromClient(names...)
	return err
}

func (b *broker) loadEvents(ctx context.Context, topic string, in events.Input) error {
	if err := b.create(ctx, topic, int32(in.Partitions)); err != nil {
		return err
	}
	var written kgo.FirstErrPromise
	for partition, event := range in.All() {
		value, err := json.Marshal(event)
		if err != nil {
			return err
		}
		b.client.Produce(ctx, &kgo.Record{Topic: topic, Partition: partition, Value: value, Timestamp: event.Time()}, written.Promise())
	}
	return written.Err()
}

// loadSide writes the table of q13 to a topic and to a file.
func (b *broker) loadSide(ctx context.Context, topic, file string) error {
	if err := b.create(ctx, topic, 1); err != nil {
		return err
	}
	var written kgo.FirstErrPromise
	var lines []byte
	for row := range events.SideRows() {
		value, err := json.Marshal(row)
		if err != nil {
			return err
		}
		b.client.Produce(ctx, &kgo.Record{Topic: topic, Key: strconv.AppendInt(nil, row.Key, 10), Value: value}, written.Promise())
		lines = fmt.Appendf(lines, "%d,%s\n", row.Key, row.Value)
	}
	return errors.Join(written.Err(), os.WriteFile(file, lines, 0o644))
}
