// Command compilebench measures what it costs a user to compile a package that uses the DSL,
// after a one-line edit and with every dependency cached. Run it with `make bench-compile`.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"text/tabwriter"
)

// typeCounts are the sizes of package that are measured, in distinct value types.
var typeCounts = []int{1, 5, 10}

func main() {
	log.SetFlags(0)
	if report := os.Getenv(reportVariable); report != "" {
		os.Exit(runTool(report, os.Args[1:]))
	}
	base := flag.String("base", "", "the directory of another version of the library, to measure beside this one")
	rounds := flag.Int("rounds", 3, "how many times to compile each package; the median is given")
	flag.Parse()
	if *rounds < 1 {
		log.Fatalf("-rounds is %d: use at least 1", *rounds)
	}
	if err := compare(os.Stdout, *base, *rounds); err != nil {
		log.Fatal(err)
	}
}

// compare prints a table of costs, for the working tree and for base unless that is empty.
func compare(out io.Writer, base string, rounds int) error {
	scratch, err := os.MkdirTemp("", "compilebench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	libraries := []string{"."}
	header := "types\tCPU s\tpeak MiB\tfunctions\t"
	if base != "" {
		libraries = append(libraries, base)
		header += "base CPU s\tbase MiB\tbase functions\tCPU ÷ base\t"
	}
	var projects []*project
	for _, library := range libraries {
		p, err := newProject(scratch, library)
		if err != nil {
			return err
		}
		projects = append(projects, p)
	}

	lines := header + "\n"
	for _, types := range typeCounts {
		costs, err := medianCosts(projects, types, rounds)
		if err != nil {
			return err
		}
		lines += fmt.Sprintf("%d\t", types)
		for _, c := range costs {
			lines += fmt.Sprintf("%.2f\t%d\t%d\t", c.CPU.Seconds(), c.PeakBytes>>20, c.Functions)
		}
		if base != "" {
			lines += fmt.Sprintf("%.2f\t", costs[0].CPU.Seconds()/costs[1].CPU.Seconds())
		}
		lines += "\n"
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	if _, err := io.WriteString(table, lines); err != nil {
		return err
	}
	return table.Flush()
}

// medianCosts returns each project's build of median CPU time. The projects take turns,
// so that a change in the machine's load falls on all of them.
func medianCosts(projects []*project, types, rounds int) ([]cost, error) {
	samples := make([][]cost, len(projects))
	for range rounds {
		for i, p := range projects {
			c, err := p.compile(types)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], c)
		}
	}
	var medians []cost
	for _, costs := range samples {
		slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.CPU, b.CPU) })
		medians = append(medians, costs[len(costs)/2])
	}
	return medians, nil
}
