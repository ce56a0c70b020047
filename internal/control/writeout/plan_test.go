package writeout_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/writeout"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func greenLayout(t *testing.T) *topology.Layout {
	t.Helper()
	text := func(name string) streams.Topic[string, string] {
		return streams.NewTopic(name, serde.String(), serde.String())
	}
	join := func(a, b string) string { return a + b }
	b := streams.NewBuilder()
	in := b.Stream(text("in"))
	direct := in.ToTable("direct").ToStream()
	direct.To(text("a"))
	direct.To(text("b"))
	in.Repartition("spread", streams.Partitions(6)).ToTable("spread").ToStream().To(text("c"))
	in.ToTable("inner").ToStream().GroupByKey().Reduce("outer", join).ToStream().To(text("d"))
	in.ToTable("unlogged", streams.NoChangelog()).ToStream().To(text("e"))
	in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Reduce("hourly", join)
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	layout, err := (*topology.Handle)(built).Plan().Layout("green", map[string]int32{"in": 4})
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

// blue has each table straight behind the input.
func blue(change func(*meta.Part)) *meta.Meta {
	record := meta.Empty()
	record.Application = "blue"
	for _, name := range []string{"direct", "spread"} {
		part := meta.Part{Kind: "key-value", Keys: "string", Logged: true, Tasks: 4, Inputs: []string{"in"}}
		if change != nil {
			change(&part)
		}
		record.Stores[name] = part
	}
	return record
}

func TestAPlanSaysWhereRowsGoAndWhereOldKeysAre(t *testing.T) {
	got, err := writeout.PlanOver(greenLayout(t), blue(nil), []meta.WriteOut{
		{Table: "direct", Output: "a", Correct: true}, {Table: "direct", Output: "b"}, {Table: "spread", Correct: true},
	})
	want := []meta.WriteOut{
		{Table: "direct", Output: "a", Correct: true, Outputs: []string{"a"}, OldChangelog: "blue-direct-changelog", SamePlacement: true},
		{Table: "direct", Output: "b", Outputs: []string{"b"}},
		{Table: "spread", Correct: true, Outputs: []string{"c"}, OldChangelog: "blue-spread-changelog"},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatalf("%v; -want +got:\n%s", err, diff)
	}
}

func TestWhatCannotBeWrittenOutIsRefused(t *testing.T) {
	layout := greenLayout(t)
	correct := []meta.WriteOut{{Table: "direct", Correct: true}}
	for _, c := range []struct {
		requests []meta.WriteOut
		change   func(*meta.Part)
		want     string
	}{
		{requests: []meta.WriteOut{{Table: "dirct"}}, want: `no such store: those that can be are ["direct" "outer" "spread"]`},
		{requests: []meta.WriteOut{{Table: "hourly"}}, want: "not a table with one row for each key"},
		{requests: []meta.WriteOut{{Table: "unlogged"}}, want: "remove NoChangelog"},
		{requests: []meta.WriteOut{{Table: "inner"}}, want: "must not see its rows again"},
		{requests: []meta.WriteOut{{Table: "direct", Output: "c"}}, want: `fill all of ["a" "b"]`},
		{requests: []meta.WriteOut{{Table: "direct"}, {Table: "direct", Output: "b"}}, want: `twice to "b"`},
		{requests: []meta.WriteOut{{Table: "outer", Correct: true}}, want: `"blue" has no store of that name`},
		{requests: correct, change: func(p *meta.Part) { p.Retired = true }, want: "no store of that name"},
		{requests: correct, change: func(p *meta.Part) { p.Logged = false }, want: "its keys are unknown"},
		{requests: correct, change: func(p *meta.Part) { p.Keys = "int64" }, want: "has other keys"},
		{requests: correct, change: func(p *meta.Part) { p.Tasks = 2 }, want: "put a Repartition before it"},
		{requests: correct, change: func(p *meta.Part) { p.Inputs = []string{"blue-x-repartition"} }, want: "put a Repartition before it"},
	} {
		_, err := writeout.PlanOver(layout, blue(c.change), c.requests)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want an error with %q", c.requests, err, c.want)
		}
	}
}
