package topology

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestOnlyRoutesThatCloseACycleThroughAPatternAreRefused(t *testing.T) {
	pattern := &Node{Source: &Source{Pattern: regexp.MustCompile(`^in-.*$`)}}
	toMiddle := &Node{Inputs: []Edge{{From: pattern}}, Sink: &Sink{Topic: "in-middle"}}
	named := &Node{Source: &Source{Topics: []string{"in-middle", "again"}}}
	near := &Node{Inputs: []Edge{{From: pattern}}, Sink: &Sink{}}
	far := &Node{Inputs: []Edge{{From: named}}, Sink: &Sink{}}
	other := &Node{Source: &Source{Topics: []string{"other"}}}
	apart := &Node{Inputs: []Edge{{From: other}}, Sink: &Sink{}}
	plan, err := Compile([]*Node{pattern, toMiddle, named, near, far, other, apart}, Policies{})
	if err != nil {
		t.Fatal(err)
	}
	layout, err := plan.Layout("app", map[string]int32{"in-a": 1, "in-middle": 1, "again": 1, "other": 1})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		sink *Node
		// routes are taken in order, and only the last may be refused.
		routes, refusal string
	}{
		"a retry topic and out":           {near, "in-a>in-retry in-retry>out in-a>in-retry", ""},
		"to itself":                       {near, "in-a>in-b in-b>in-b", "come back"},
		"round three topics":              {near, "in-a>in-b in-b>in-c in-c>in-a", "come back"},
		"from a store":                    {near, ">in-a", "come back"},
		"through a named topic":           {far, "in-middle>in-a", "come back"},
		"a cycle by name":                 {far, "again>again in-middle>in-middle", ""},
		"a topic that the pattern skips":  {near, "in-a>in-middle", ""},
		"a pattern that does not lead in": {apart, "other>in-a >in-a", ""},
		"an internal topic":               {apart, "other>app-meta", "internal"},
	} {
		routes := layout.NewRoutes()
		var refusals []error
		for route := range strings.FieldsSeq(c.routes) {
			from, to, _ := strings.Cut(route, ">")
			refusals = append(refusals, routes.Check(c.sink, from, to))
		}
		for i, err := range refusals {
			want := c.refusal != "" && i == len(refusals)-1
			if (err != nil) != want || want && !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("%s: route %d: %v", name, i, err)
			}
		}
	}
}
