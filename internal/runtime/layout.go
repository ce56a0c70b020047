package runtime

import (
	"slices"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/topology"
)

// describeSubtopologies returns those whose tasks the group assigns.
func describeSubtopologies(layout *topology.Layout) (all []group.Subtopology) {
	for _, sub := range layout.Subtopologies {
		if sub.Global {
			continue
		}
		described := group.Subtopology{Name: sub.Name, Tasks: layout.TaskCount(sub), Inputs: map[string]int32{}}
		for _, topic := range layout.Topics(sub) {
			described.Inputs[topic] = layout.Partitions(topic)
		}
		for _, store := range sub.Stores {
			if !store.Unlogged {
				described.Changelogs = append(described.Changelogs, topology.Changelog(layout.App, store))
			}
		}
		slices.Sort(described.Changelogs)
		all = append(all, described)
	}
	return all
}

// taskSpec looks an assigned task up. The leader gives a member only tasks of the sub-topologies that it described.
func taskSpec(layout *topology.Layout, id taskid.ID) topology.Task {
	index := slices.IndexFunc(layout.Subtopologies, func(sub *topology.Subtopology) bool {
		return sub.Name == id.Subtopology && !sub.Global
	})
	return layout.Task(layout.Subtopologies[index], id.Partition)
}

// changelogStages puts changelogs after the output, and downstream ones first. A
// store that has let a record go, or has noted it as seen, is then never ahead of
// what the record led to, so a crash between two writes can only repeat it.
func changelogStages(layout *topology.Layout) map[string]int {
	stages := map[string]int{}
	for _, sub := range layout.Subtopologies {
		for i, store := range sub.Stores {
			stages[topology.StoreTopic(layout.App, store)] = len(sub.Stores) - i
		}
	}
	return stages
}
