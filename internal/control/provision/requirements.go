package provision

import (
	"slices"

	"github.com/millrace/millrace/internal/topology"
)

// Grant is the operations that an application needs on one resource.
type Grant struct {
	// Resource is "topic", "group", "transactional-id" or "cluster".
	Resource, Name string
	Prefix         bool
	// Needed are essential. Without an Optional one the application carries on.
	Needed, Optional []string
}

// Grants lists the ACLs of an application whose topics exist. Read and Write imply Describe.
// Before Kafka 2.8, Write does not imply IdempotentWrite, which every producer without a transaction needs.
func Grants(layout *topology.Layout, transactional, before28 bool) []Grant {
	grants := []Grant{{Resource: "group", Name: layout.App, Needed: []string{"Read"}}}
	if transactional {
		grants = append(grants, Grant{Resource: "transactional-id", Name: layout.App + "-", Prefix: true, Needed: []string{"Write"}})
	}
	topic := func(name string, needed string, optional ...string) {
		i := slices.IndexFunc(grants, func(g Grant) bool { return g.Resource == "topic" && g.Name == name })
		if i < 0 {
			i = len(grants)
			grants = append(grants, Grant{Resource: "topic", Name: name, Optional: []string{"DescribeConfigs"}})
		}
		if g := &grants[i]; !slices.Contains(g.Needed, needed) {
			g.Needed = append(g.Needed, needed)
			g.Optional = append(g.Optional, optional...)
		}
	}
	for _, g := range layout.Subtopologies {
		for _, name := range layout.Topics(g) {
			topic(name, "Read")
		}
	}
	_, outputs := layout.UserTopics()
	for _, name := range outputs {
		topic(name, "Write")
	}
	for _, internal := range append([]topology.InternalTopic{{Name: topology.MetaTopic(layout.App), Changelog: true}}, layout.Internal...) {
		optional := []string{"Create"}
		if !internal.Changelog {
			optional = append(optional, "Delete")
		}
		topic(internal.Name, "Read")
		topic(internal.Name, "Write", optional...)
	}
	idempotence := Grant{Resource: "cluster", Name: "kafka-cluster", Optional: []string{"IdempotentWrite"}}
	if before28 {
		idempotence.Needed, idempotence.Optional = idempotence.Optional, nil
	}
	return append(grants, idempotence)
}
