package provision

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// repartitionSegmentBytes is small, because only whole segments are purged.
const repartitionSegmentBytes = 50 << 20

// InternalTopics describes all the topics that the application owns, its meta topic first.
func (app Application) InternalTopics(layout *topology.Layout) []cluster.TopicSpec {
	return append([]cluster.TopicSpec{app.MetaSpec()}, app.DataSpecs(layout)...)
}

// MetaSpec describes the application's meta topic.
func (app Application) MetaSpec() cluster.TopicSpec {
	return app.spec(topology.InternalTopic{Name: topology.MetaTopic(app.ID), Partitions: 1, Changelog: true})
}

// DataSpecs describes the application's repartition and changelog topics.
func (app Application) DataSpecs(layout *topology.Layout) []cluster.TopicSpec {
	var specs []cluster.TopicSpec
	for _, topic := range layout.Internal {
		specs = append(specs, app.spec(topic))
	}
	return specs
}

func (app Application) spec(topic topology.InternalTopic) cluster.TopicSpec {
	// Records keep their events' times, so no age and no date may count against them.
	configs := cluster.Configs{
		"cleanup.policy": "compact", "retention.ms": "-1", "retention.bytes": "-1", "message.timestamp.type": "CreateTime",
		cluster.PastLimitConfig: cluster.NoLimit, cluster.FutureLimitConfig: cluster.NoLimit,
	}
	if !topic.Changelog {
		configs["cleanup.policy"] = "delete"
		configs["segment.bytes"] = strconv.Itoa(repartitionSegmentBytes)
	}
	chosen := map[string]string{}
	maps.Copy(chosen, app.Defaults.Configs)
	maps.Copy(chosen, topic.Settings.Configs)
	maps.Copy(configs, chosen)
	// The cluster's own values for these are checked, where they matter, like those of a topic made beforehand.
	optional := append([]string{"segment.bytes"}, cluster.TimestampLimitConfigs()...)
	optional = append(optional, "message.timestamp.type", "retention.bytes")
	if !strings.Contains(configs["cleanup.policy"], "delete") {
		optional = append(optional, "retention.ms")
	}
	return cluster.TopicSpec{
		Name: topic.Name, Partitions: topic.Partitions, Replication: cmp.Or(topic.Settings.Replication, app.Defaults.Replication),
		Configs: configs, Optional: slices.DeleteFunc(optional, func(name string) bool { return chosen[name] != "" }),
	}
}

// planTopics finds the missing internal topics, and makes sure that all of them can be made.
func (in *inspection) planTopics(ctx context.Context) error {
	in.missing = slices.DeleteFunc(in.app.InternalTopics(in.catalog.Layout), func(spec cluster.TopicSpec) bool {
		return in.catalog.Topics[spec.Name].Partitions > 0
	})
	for _, spec := range in.missing {
		err := validate(ctx, in.cluster, in.catalog.Layout, spec, spec.Name)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
	}
	return nil
}

// validate has the cluster check the creation of a topic under a name, and checks the configs that it would have.
func validate(ctx context.Context, c *cluster.Cluster, layout *topology.Layout, spec cluster.TopicSpec, name string) error {
	index := slices.IndexFunc(layout.Internal, func(topic topology.InternalTopic) bool { return topic.Name == spec.Name })
	spec.Name = name
	valid, err := c.Validate(ctx, spec)
	if err != nil || index < 0 {
		return err
	}
	maps.Copy(valid.Effective, valid.Configs)
	return checkFit(layout.Internal[index], valid.Effective)
}

// ProveCreation makes sure that the cluster will make topics, before a tool deletes those that they replace.
func (app Application) ProveCreation(ctx context.Context, c *cluster.Cluster, layout *topology.Layout, specs []cluster.TopicSpec) error {
	for _, spec := range specs {
		err := validate(ctx, c, layout, spec, spec.Name)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			err = app.proveReplacement(ctx, c, layout, spec)
		}
		if err != nil {
			return fmt.Errorf("topic %q could not be made, so nothing has been deleted: %w", spec.Name, err)
		}
	}
	return nil
}

// proveReplacement asks under another name, because a controller checks only the rights to a topic that exists.
// The name keeps its start and its end, for the sake of ACLs and of policies on names.
func (app Application) proveReplacement(ctx context.Context, c *cluster.Cluster, layout *topology.Layout, spec cluster.TopicSpec) error {
	prefix := app.ID + "-" + strings.ToLower(rand.Text()[:4])
	rest := strings.TrimPrefix(spec.Name, app.ID+"-")
	name := prefix + rest[min(max(len(prefix)+len(rest)-topology.MaxNameLength, 0), len(rest)):]
	err := validate(ctx, c, layout, spec, name[:min(len(name), topology.MaxNameLength)])
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		c.Logger.Warn("cannot prove that the cluster takes a topic's configs: that needs Create on the application's prefix",
			zap.String("topic", spec.Name))
		return nil
	}
	if errors.Is(err, kerr.PolicyViolation) {
		return fmt.Errorf("%w; if the cluster only lacks room for a second such topic, delete %q yourself first", err, spec.Name)
	}
	return err
}
