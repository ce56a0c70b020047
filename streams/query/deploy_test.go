package query_test

import (
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func TestAnOldInstanceFindsAStoreWhoseTaskADeployHasRenamed(t *testing.T) {
	s := apptest.NewSite(t, 1)
	accounts := s.Topic("accounts", 1) // It sorts before the input, and so names the task.
	start := func(name string, more func(*streams.Builder, streams.Stream[string, string])) *node {
		b := streams.NewBuilder()
		in := b.Stream(textTopic(s.In))
		in.GroupByKey().Count("counts")
		more(b, in)
		return startNode(t, s.Brokers, s.ID, name, must(b.Build()), []string{"counts"})
	}
	old := start("old", func(*streams.Builder, streams.Stream[string, string]) {})
	s.Send("k")
	awaitCount(t, old, "k", 1)

	next := start("next", func(b *streams.Builder, in streams.Stream[string, string]) {
		in.JoinTable("joined", b.Table("accounts", textTopic(accounts)), func(value, _ string) string { return value })
	})
	kafkatest.Eventually(t, "the new instance to take the task", func() bool {
		return slices.ContainsFunc(next.Status().Tasks, func(task streams.TaskStatus) bool {
			return task.Running && task.ID.Subtopology == accounts
		})
	})
	s.Send("k")
	awaitCount(t, old, "k", 2)
}
