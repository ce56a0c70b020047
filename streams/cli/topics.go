package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
)

// needs is [streams.Requirements] with names for JSON.
type needs struct {
	Topics []neededTopic `json:"topics"`
	Grants []neededGrant `json:"grants"`
}

type neededTopic struct {
	Name              string            `json:"name"`
	Partitions        int               `json:"partitions"`
	ReplicationFactor int               `json:"replicationFactor,omitzero"`
	Configs           map[string]string `json:"configs"`
}

type neededGrant struct {
	Resource string   `json:"resource"`
	Name     string   `json:"name"`
	Prefix   bool     `json:"prefix"`
	Needed   []string `json:"needed"`
	Optional []string `json:"optional"`
}

func (t *tool) topics() *cobra.Command {
	return t.command("topics", "List the internal topics and the ACLs that the application needs",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			required, err := app.Requirements(ctx)
			if err != nil {
				return err
			}
			var n needs
			for _, topic := range required.Topics {
				n.Topics = append(n.Topics, neededTopic(topic))
			}
			for _, grant := range required.Grants {
				n.Grants = append(n.Grants, neededGrant(grant))
			}
			return t.print(cmd, n, n.show)
		})
}

func (n needs) show(p *page) {
	p.line("Internal topics:")
	p.row("NAME", "PARTITIONS", "REPLICATION", "CONFIGS")
	for _, topic := range n.Topics {
		replication := "default"
		if topic.ReplicationFactor > 0 {
			replication = fmt.Sprint(topic.ReplicationFactor)
		}
		var configs []string
		for _, name := range slices.Sorted(maps.Keys(topic.Configs)) {
			configs = append(configs, name+"="+topic.Configs[name])
		}
		p.row(topic.Name, topic.Partitions, replication, strings.Join(configs, " "))
	}
	p.line("ACLs:")
	p.row("RESOURCE", "NAME", "PATTERN", "NEEDED", "OPTIONAL")
	for _, grant := range n.Grants {
		pattern := "literal"
		if grant.Prefix {
			pattern = "prefixed"
		}
		p.row(grant.Resource, grant.Name, pattern, strings.Join(grant.Needed, ","), strings.Join(grant.Optional, ","))
	}
}
