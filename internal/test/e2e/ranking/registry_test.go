package ranking

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type (
	player struct{ Name string }
	league struct{ Level int64 }
	result struct{ Points int64 }
)

// One store can hold three schemas: the group's, and those of a row's key and value. A registry refuses them under one subject.
func TestEachSchemaHasASubjectOfTheApplications(t *testing.T) {
	registry := testutil.NewRegistry(t)
	players, err := avro.New[player](registry.Client())
	apptest.Must(t, err)
	leagues, err := avro.New[league](registry.Client())
	apptest.Must(t, err)
	points, err := avro.New[result](registry.Client())
	apptest.Must(t, err)

	results := streams.NewTopic("results", players, points)
	b := streams.NewBuilder()
	b.Use(leagues)
	first := func(player, result) league { return league{1} }
	in := b.Stream(results)
	in.ToTable("rows").TopN("best", 1, first, func(r result) int64 { return r.Points }, streams.KeySerde(leagues))
	in.GroupByKey().TopN("ties", 1, func(result) int64 { return 0 })
	in.GroupByKey().CountDistinct("leagues", first)
	topology, err := b.Build()
	apptest.Must(t, err)

	d := testutil.NewDriver(t, topology)
	d.Pipe(results, player{"ann"}, result{9})
	d.Pipe(results, player{"bob"}, result{5})
	d.Restart()
	d.Pipe(results, player{"ann"}, result{1})
	type best = []streams.Pair[player, result]
	apptest.Equal(t, d.Contents[league, best]("best"), map[league]best{{1}: {{Key: player{"bob"}, Value: result{5}}}})
	apptest.Equal(t, d.Contents[player, []result]("ties")[player{"ann"}], []result{{1}})
	apptest.Equal(t, d.Contents[player, int64]("leagues")[player{"ann"}], 1)
	for _, subject := range registry.Subjects() {
		if !strings.HasPrefix(subject, "test-") && !strings.HasPrefix(subject, "results-") {
			t.Errorf("the subject %q is not the application's", subject)
		}
	}
}
