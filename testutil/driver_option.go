package testutil

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/driver"
)

// DriverOption is a setting of a [Driver].
type DriverOption struct{ apply func(*driver.Config) error }

const maxPartitions = 10_000

func driverConfig(options []DriverOption) (driver.Config, error) {
	config := driver.Config{
		App: "test", Partitions: 1, Topics: map[string]int32{}, Start: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC),
		CommitEvery: 1, CacheBytes: 8 << 20, MaxRecordBytes: record.DefaultMaxRecordBytes, CallWait: time.Minute,
	}
	for _, option := range options {
		if option.apply == nil {
			continue
		}
		if err := option.apply(&config); err != nil {
			return config, err
		}
	}
	return config, nil
}

func bounded(name string, value, least, most int, set func(*driver.Config)) DriverOption {
	return DriverOption{func(c *driver.Config) error {
		if value < least || value > most {
			return fmt.Errorf("%s is %d: use %d to %d", name, value, least, most)
		}
		set(c)
		return nil
	}}
}

func always(set func(*driver.Config)) DriverOption {
	return DriverOption{func(c *driver.Config) error {
		set(c)
		return nil
	}}
}

// ApplicationID sets the id that starts the names of internal topics. The default is "test".
func ApplicationID(id string) DriverOption { return always(func(c *driver.Config) { c.App = id }) }

// Partitions sets the size of every input and output topic.
func Partitions(count int) DriverOption {
	return bounded("Partitions", count, 1, maxPartitions, func(c *driver.Config) { c.Partitions = int32(count) })
}

// TopicPartitions declares one topic and its size. Patterns match only topics
// that are declared, or named in the topology.
func TopicPartitions(topic string, count int) DriverOption {
	return bounded("TopicPartitions", count, 1, maxPartitions, func(c *driver.Config) { c.Topics[topic] = int32(count) })
}

// ClockAt sets the wall clock's first time. The default is the start of 2026, UTC.
func ClockAt(start time.Time) DriverOption { return always(func(c *driver.Config) { c.Start = start }) }

// CommitEvery makes each task commit only after so many records, or on
// [Driver.Commit]. Tables then coalesce their updates, as they do in production.
func CommitEvery(records int) DriverOption {
	return bounded("CommitEvery", records, 1, 1<<30, func(c *driver.Config) { c.CommitEvery = records })
}

// CacheBytes bounds the decoded values that each task keeps between commits.
// With zero, every value makes the round trip through its serde.
func CacheBytes(size int) DriverOption {
	return bounded("CacheBytes", size, 0, 1<<30, func(c *driver.Config) { c.CacheBytes = size })
}

// MaxRecordBytes sets the largest record that topics accept. The default is Kafka's.
func MaxRecordBytes(size int) DriverOption {
	return bounded("MaxRecordBytes", size, 1, 1<<30, func(c *driver.Config) { c.MaxRecordBytes = size })
}

// Muted runs the topology as a [streams.Shadow] until [Driver.Unmute]: its stores fill, and its outputs get nothing.
func Muted() DriverOption { return always(func(c *driver.Config) { c.Muted = true }) }

// ShuffleTasks runs tasks in a random order and for random stretches, as a real
// cluster does. The same seed gives the same run.
func ShuffleTasks(seed uint64) DriverOption {
	return always(func(c *driver.Config) { c.Shuffle = rand.New(rand.NewPCG(seed, 0)) })
}
