package parity

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// recorded returns Java's recorded answers for each topology, by its name.
func recorded(t *testing.T) map[string][]Recording {
	file, err := os.Open("testdata/java.jsonl.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	all, err := ReadRecordings(file)
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string][]Recording{}
	for _, r := range all {
		byName[r.Case.Topology] = append(byName[r.Case.Topology], r)
	}
	return byName
}

func TestAgreesWithRecordedJava(t *testing.T) {
	recordings := recorded(t)
	for _, topology := range Topologies() {
		var tally Tally
		for _, r := range recordings[topology.Name] {
			if r.Case.Program != topology.programWith(r.Case.Sizes) {
				t.Fatalf("%s has changed: run make record-parity", topology.Name)
			}
			if report := Compare(topology, r.Case, r.Java, Millrace(r.Case)).Report; report != "" {
				t.Error(report)
			}
			tally.count(r.Case, r.Java, Verdict{})
		}
		if tally.Outputs == 0 {
			t.Errorf("%s has no recorded output: run make record-parity", topology.Name)
		}
	}
}

func TestCatchesASpanThatIsOffByOne(t *testing.T) {
	recordings := recorded(t)
	for _, topology := range Topologies() {
		// Java's own fault ends most cases of suppress-regroup at their first release,
		// which leaves a few recorded ones no boundary to show.
		if !strings.Contains(topology.Program, "$size") || topology.Name == "suppress-regroup" {
			continue
		}
		caught := slices.ContainsFunc(recordings[topology.Name], func(r Recording) bool {
			wrong, sizes := r.Case, r.Case.Sizes
			sizes.Size++
			wrong.Program = topology.programWith(sizes)
			ours := Millrace(wrong)
			return Compare(topology, r.Case, r.Java, ours).Report != "" && ours.Error == ""
		})
		if !caught {
			t.Errorf("%s: a size one millisecond too long goes unnoticed", topology.Name)
		}
	}
}

func TestAllowancesHideNoOtherFault(t *testing.T) {
	faults := map[string]func(written []Message) []Message{
		"lost":        func(w []Message) []Message { return w[1:] },
		"doubled":     func(w []Message) []Message { return append(w[:1:1], w...) },
		"other key":   func(w []Message) []Message { w[0].Key = []byte("wrong"); return w },
		"other value": func(w []Message) []Message { w[0].Value = []byte("wrong"); return w },
		"other time":  func(w []Message) []Message { w[0].Time++; return w },
	}
	recordings := recorded(t)
	for _, topology := range Topologies() {
		for _, r := range recordings[topology.Name] {
			at := slices.IndexFunc(r.Java.Trace, func(w []Message) bool { return len(w) > 0 && w[0].complete() && !w[0].logged() })
			if at < 0 || slices.ContainsFunc(topology.Allow, func(a Allowance) bool {
				return a.explains != nil && a.explains(r.Case, at)
			}) {
				continue
			}
			for name, fault := range faults {
				ours := r.Java.clone()
				ours.Trace[at] = fault(ours.Trace[at])
				if Compare(topology, r.Case, r.Java, ours).Report == "" {
					t.Errorf("%s, case %d: the first output is %s, and that is allowed", topology.Name, r.Case.Number, name)
				}
			}
		}
	}
}

func TestEveryAllowedDifferenceIsListed(t *testing.T) {
	page, err := os.ReadFile("../../../" + DifferencesPage)
	if err != nil {
		t.Fatal(err)
	}
	if err := CheckListed(Topologies(), string(page)); err != nil {
		t.Error(err)
	}
	for _, name := range []string{"changelog-coalesced", "functions-skip-tombstones"} {
		err := CheckListed(Topologies(), strings.ReplaceAll(string(page), "| `"+name+"` |", "| other |"))
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("with %s not listed, got %v", name, err)
		}
	}
}

func TestCasesFollowFromTheirSeed(t *testing.T) {
	topology := Topologies()[0]
	first, again, other := Generate(topology, 1, 0), Generate(topology, 1, 0), Generate(topology, 2, 0)
	if !reflect.DeepEqual(first, again) || reflect.DeepEqual(first, other) {
		t.Errorf("seeds 1, 1 and 2 gave\n%v\n%v\n%v", first, again, other)
	}
}
