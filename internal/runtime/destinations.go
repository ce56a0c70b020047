package runtime

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/serde"
)

const (
	maxRoutedTopics = 10_000
	lookupTimeout   = 5 * time.Second
)

// destinations describes the topics that tasks write. It is safe for concurrent use.
type destinations struct {
	ctx     context.Context
	cluster *cluster.Cluster
	named   map[string]*task.Destination

	mu sync.RWMutex
	// routed holds the topics that were chosen for single records.
	routed map[string]*task.Destination
}

func newDestinations(ctx context.Context, c *cluster.Cluster, catalog *provision.Catalog) *destinations {
	d := &destinations{ctx: ctx, cluster: c, named: map[string]*task.Destination{}, routed: map[string]*task.Destination{}}
	for name, topic := range catalog.Topics {
		d.named[name] = describe(topic, catalog.Configs[name])
	}
	return d
}

func describe(topic cluster.Topic, configs cluster.Configs) *task.Destination {
	return &task.Destination{Topic: topic.Name, Partitions: topic.Partitions, MaxRecordBytes: configs.MaxBatchBytes()}
}

func (d *destinations) get(name string) (*task.Destination, error) {
	if to := d.named[name]; to != nil {
		return to, nil
	}
	d.mu.RLock()
	to := d.routed[name]
	d.mu.RUnlock()
	if to != nil {
		return to, nil
	}
	to, err := d.lookUp(name)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.routed) >= maxRoutedTopics {
		clear(d.routed)
	}
	d.routed[name] = to
	return to, nil
}

func (d *destinations) lookUp(name string) (*task.Destination, error) {
	ctx, cancel := context.WithTimeout(d.ctx, lookupTimeout)
	defer cancel()
	topics, err := d.cluster.Topics(ctx, []string{name})
	if err == nil && topics[name].Partitions == 0 {
		return nil, fmt.Errorf("topic %q does not exist: create it", name)
	}
	var configs map[string]cluster.Configs
	if err == nil {
		configs, err = d.cluster.Configs(ctx, []string{name})
	}
	if cluster.PermanentErrorHint(err) != "" {
		return nil, fatal.Mark(err)
	}
	return describe(topics[name], configs[name]), serde.Retryable(err)
}

// forgetRouted makes routed topics be looked up again, as they may have grown.
func (d *destinations) forgetRouted() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.routed)
}

func (d *destinations) maxBatchBytes(name string) int32 {
	if name != "" {
		if to, err := d.get(name); err == nil {
			return int32(to.MaxRecordBytes)
		}
	}
	return record.DefaultMaxRecordBytes
}
