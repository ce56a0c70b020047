package provision

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// register adds to the meta topic what is new about this start, and takes from it
// what earlier ones have settled.
func (c *Catalog) register(ctx context.Context, cl *cluster.Cluster, record *meta.Meta, committed Offsets, news map[string]any) error {
	maps.Copy(news, c.TopicNews(cl, record))
	maps.Copy(news, c.StartedNews(record, committed))
	for tp, offset := range committed {
		if offset.At >= 0 {
			c.onRecord = append(c.onRecord, tp)
		}
	}
	c.Epoch = record.Epoch
	c.starts = record.Starts
	fingerprint := c.fingerprint()
	c.Revision = record.Layouts[fingerprint]
	if c.Revision == 0 {
		c.Revision = nextRevision(record.Layouts)
		news[meta.LayoutPrefix+fingerprint] = c.Revision
	}
	if len(news) == 0 {
		return nil
	}
	return meta.Write(ctx, cl, topology.MetaTopic(c.Layout.App), news)
}

func nextRevision(revisions map[string]int64) (last int64) {
	for _, earlier := range revisions {
		last = max(last, earlier)
	}
	return last + 1
}

// TopicNews returns the writes that bring a record up to date with the catalog's
// topics, and adds the new starts to it.
func (c *Catalog) TopicNews(cl *cluster.Cluster, record *meta.Meta) map[string]any {
	news := map[string]any{}
	if record.Application == "" {
		news[meta.ApplicationKey] = c.Layout.App
	}
	for _, topic := range c.Layout.Internal {
		if used := (meta.Topic{ID: c.Topics[topic.Name].ID.String(), Cluster: cl.ID}); record.Topics[topic.Name] != used {
			news[meta.TopicPrefix+topic.Name] = used
		}
	}
	for _, n := range c.Layout.Nodes {
		if n.Source == nil || !n.Source.Start.Latest || record.Starts[sourceName(n.Source)] != nil {
			continue
		}
		sizes := map[string]int32{}
		// All of a topic that the source has waited for is new.
		if !slices.Contains(c.awaited, sourceName(n.Source)) {
			for _, topic := range c.Layout.Topics(n.Subtopology) {
				sizes[topic] = c.Layout.Partitions(topic)
			}
		}
		record.Starts[sourceName(n.Source)] = sizes
		news[meta.StartPrefix+sourceName(n.Source)] = sizes
	}
	return news
}

// fingerprint is the same for layouts whose tasks read and log the same partitions.
func (c *Catalog) fingerprint() string {
	var facts []string
	for _, g := range c.Layout.Subtopologies {
		for _, topic := range c.Layout.Topics(g) {
			facts = append(facts, fmt.Sprintf("%s reads %s %d", g.Name, topic, c.Layout.Partitions(topic)))
		}
		for _, store := range g.Stores {
			facts = append(facts, fmt.Sprintf("%s logs %s", g.Name, topology.Changelog(c.Layout.App, store)))
		}
	}
	return digest(facts)
}

// digest is the same for the same facts in any order.
func digest(facts []string) string {
	slices.Sort(facts)
	sum := sha256.Sum256([]byte(strings.Join(facts, "\n")))
	return fmt.Sprintf("%x", sum[:8])
}

func sourceName(s *topology.Source) string {
	if s.Pattern != nil {
		return s.Pattern.String()
	}
	return s.Topics[0]
}

// SawAtFirstStart reports whether a partition existed when a source that begins at
// the latest offsets first started. All of a later one is new, and must be read.
func (c *Catalog) SawAtFirstStart(s *topology.Source, tp record.TopicPartition) bool {
	return tp.Partition < c.starts[sourceName(s)][tp.Topic]
}
