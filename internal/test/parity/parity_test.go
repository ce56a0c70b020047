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

// excusedBy reports whether a topology may have stopped comparing a result's key by some event.
func excusedBy(t Topology, c Case, event int, m Message) bool {
	for _, allowance := range t.Allow {
		for i := 0; allowance.excused != nil && i <= event; i++ {
			if slices.ContainsFunc(allowance.excused(c, i), func(key string) bool { return strings.HasPrefix(string(m.Key), key) }) {
				return true
			}
		}
	}
	return false
}

func TestAllowancesHideNoOtherFault(t *testing.T) {
	faults := map[string]func(m Message) []Message{
		"lost":        func(Message) []Message { return nil },
		"doubled":     func(m Message) []Message { return []Message{m, m} },
		"other key":   func(m Message) []Message { m.Key = []byte("wrong"); return []Message{m} },
		"other value": func(m Message) []Message { m.Value = []byte("wrong wrong"); return []Message{m} },
		"other time":  func(m Message) []Message { m.Time++; return []Message{m} },
	}
	recordings := recorded(t)
	for _, topology := range Topologies() {
		if len(topology.Allow) == 0 {
			continue
		}
		for _, r := range recordings[topology.Name] {
			right := Millrace(r.Case)
			// Each event's first output is spoiled in turn, if both systems have it.
			for at, written := range right.Trace {
				if len(written) == 0 || !written[0].complete() || written[0].logged() ||
					!slices.ContainsFunc(r.Java.Trace[at], written[0].equal) || excusedBy(topology, r.Case, at, written[0]) {
					continue
				}
				for name, fault := range faults {
					ours := right.clone()
					ours.Trace[at] = append(fault(written[0]), written[1:]...)
					if Compare(topology, r.Case, r.Java, ours).Report == "" {
						t.Errorf("%v: the fault %q in the first output of event %d is allowed", r.Case, name, at)
					}
				}
			}
		}
	}
}

func TestAnExcuseCoversOnlyItsKeyAndSide(t *testing.T) {
	topology := Topology{Allow: []Allowance{versionedDeleteIsKept(versionedByKey("in-b"))}}
	for _, test := range []struct {
		revivedIn, differs string
		allowed            bool
	}{{"in-b", "a", true}, {"in-b", "b", false}, {"in-a", "a", false}} {
		deleted := Message{Topic: test.revivedIn, Key: []byte("a"), Time: 5}
		c := cornerCase(topology, 1, Sizes{}, input(test.revivedIn, "a", "v", 5), deleted, input(test.revivedIn, "a", "old", 4),
			input("in-a", "a", "lookup", 6), input("in-a", test.differs, "lookup", 6))
		java := Answer{Trace: [][]Message{3: {input("out", "a", "old", 6)}, 4: {input("out", test.differs, "old", 6)}}}
		ours := Answer{Trace: make([][]Message, len(c.Events))}
		if verdict := Compare(topology, c, java, ours); (verdict.Report == "") != test.allowed || test.allowed && verdict.Uncompared != 2 {
			t.Errorf("with row a revived in %s, and results of a and %s missing, the verdict is %+v", test.revivedIn, test.differs, verdict)
		}
	}
}

func TestAJoinMayInventNoPair(t *testing.T) {
	recordings := recorded(t)
	for _, topology := range Topologies() {
		if !strings.HasPrefix(topology.Name, "stream-stream-") {
			continue
		}
		for _, r := range recordings[topology.Name] {
			right := Millrace(r.Case)
			for at, event := range r.Case.Events {
				invented := *event.Input
				invented.Topic = "out"
				invented.Value = []byte(pair(string(invented.Value), "stranger"))
				ours := right.clone()
				ours.Trace[at] = append([]Message{invented}, ours.Trace[at]...)
				if Compare(topology, r.Case, r.Java, ours).Report == "" {
					t.Errorf("%v: event %d may give %v", r.Case, at, invented)
				}
			}
		}
	}
}

func TestCoalescingKeepsFinalTables(t *testing.T) {
	saved := 0
	for _, topology := range Topologies() {
		c := Generate(topology, 1, firstLong)
		if c.CommitEvery == 0 || !topology.writesTable() {
			continue
		}
		c.Events = c.Events[:longEvents/2]
		everyUpdate, coalesced := Millrace(c), Coalesced(c)
		if report := CompareCoalesced(topology, c, everyUpdate, coalesced); report != "" {
			t.Error(report)
		}
		saved += everyUpdate.records() - coalesced.records()

		stale := coalesced.clone()
		stale.Trace = stale.Trace[:len(stale.Trace)/2]
		if CompareCoalesced(topology, c, everyUpdate, stale) == "" {
			t.Errorf("%v: the loss of the later commits goes unnoticed", c)
		}
	}
	if saved <= 0 {
		t.Errorf("coalescing saved %d records, so it was not tested", saved)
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
