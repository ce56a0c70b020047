package parity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// DifferencesPage lists the deliberate differences, by a path from the module's root.
const DifferencesPage = "docs/reference/kafka-streams.md"

// imitated returns the steps whose Java side is written to behave as Millrace
// does, each with the deliberate difference that this keeps out of the traces.
func imitated() map[string]string {
	steps := map[string]string{"javaRetains": "results-ignore-retention", "withKeys": "join-grace-takes-null-keys"}
	for _, step := range []string{
		"filter", "mapValues", "mapValuesOrNull", "flatMapValues", "selectKey", "map", "flatMap", "groupValues", "groupBy", "branch",
	} {
		steps[step] = "functions-skip-tombstones"
	}
	return steps
}

// CheckListed refuses topologies that rely on a difference which the text of
// [DifferencesPage] does not list, as the first cell of a table's row.
func CheckListed(topologies []Topology, page string) error {
	needed := map[string]string{}
	for _, t := range topologies {
		for _, allowance := range t.Allow {
			needed[allowance.Name] = t.Name
		}
		for step := range strings.FieldsSeq(t.Program) {
			if name, ok := imitated()[strings.Split(step, ":")[0]]; ok {
				needed[name] = t.Name
			}
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if !strings.Contains(page, "\n| `"+name+"` |") {
			errs = append(errs, fmt.Errorf("topology %s relies on the difference %q, which %s does not list: fix it, or list it",
				needed[name], name, DifferencesPage))
		}
	}
	return errors.Join(errs...)
}
