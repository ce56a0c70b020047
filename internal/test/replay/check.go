package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// Config says what [Check] runs.
type Config struct {
	Seed uint64
	// Topologies is the number of random ones, and Cases the number of runs of each.
	Topologies, Cases int
	// Only, if set, is the one topology to run: a random one's number or a directed one's name.
	Only string
	// Without leaves out the topologies that use any of these features, as Verbose names them.
	Without []string
	// Feed, Partitions and Ending, if set, are those of every case. Topologies that cannot take the feed are left out.
	Feed       Feed
	Partitions int
	Ending     Ending
	// Shrink is how many failing topologies to shrink and show. The rest get a line each.
	Shrink int
	// Dir, if set, is where each shrunk case is saved.
	Dir string
	// Verbose shows how many topologies use each feature.
	Verbose bool
}

// Summary counts what [Check] ran, and the cases that differed.
type Summary struct{ Topologies, Cases, Differences int }

// String writes the verdict.
func (s Summary) String() string {
	return fmt.Sprintf("replay: %d topologies, %d cases, %d differences", s.Topologies, s.Cases, s.Differences)
}

// checker is one call of Check.
type checker struct {
	Config
	out     io.Writer
	summary Summary
	shrunk  int
	// covered counts the topologies that use each feature.
	covered map[string]int
}

// Check runs the directed topologies and then the random ones, and writes each difference to out.
func Check(config Config, out io.Writer) (Summary, error) {
	c := &checker{Config: config, out: out, covered: map[string]int{}}
	for _, d := range DirectedPrograms() {
		// They are few, and some fail only in a few ways of running.
		err := c.topology(d.Name, 4*c.Cases, rand.New(rand.NewPCG(c.Seed, 0)), func(*rand.Rand) batch.Program { return d.Program })
		if err != nil {
			return c.summary, err
		}
	}
	for number := 1; number <= c.Topologies; number++ {
		if err := c.topology(strconv.Itoa(number), c.Cases, rand.New(rand.NewPCG(c.Seed, uint64(number))), Generate); err != nil {
			return c.summary, err
		}
	}
	if c.summary.Cases == 0 {
		return c.summary, fmt.Errorf("no case ran: give at least one case, and a topology from 1 to %d or a directed one", c.Topologies)
	}
	if c.Verbose {
		for _, feature := range slices.Sorted(maps.Keys(c.covered)) {
			fmt.Fprintf(out, "%5d use %s\n", c.covered[feature], feature)
		}
	}
	return c.summary, nil
}

func (c *checker) topology(name string, count int, rng *rand.Rand, compose func(*rand.Rand) batch.Program) error {
	if c.Only != "" && c.Only != name {
		return nil
	}
	p := compose(rng)
	expected, err := batch.Evaluate(p)
	if err != nil {
		return fmt.Errorf("topology %s: %w", name, err)
	}
	used := features(p, expected)
	if slices.ContainsFunc(used, func(feature string) bool { return slices.Contains(c.Without, feature) }) {
		return nil
	}
	if c.Feed.skews() && !expected.Skew {
		return nil
	}
	if c.Only != "" {
		fmt.Fprintf(c.out, "topology %s:\n%v\n", name, p)
	}
	for _, feature := range used {
		c.covered[feature]++
	}
	c.summary.Topologies++
	reported := false
	for _, one := range Cases(p, expected, count, rng) {
		one.Feed = cmp.Or(c.Feed, one.Feed)
		one.Pauses = one.Pauses && !one.Feed.skews()
		one.Partitions = cmp.Or(c.Partitions, one.Partitions)
		one.Ending = cmp.Or(c.Ending, one.Ending)
		difference, err := Run(one)
		if err != nil {
			return fmt.Errorf("topology %s: %w\n%v", name, err, one)
		}
		c.summary.Cases++
		if difference == nil {
			continue
		}
		c.summary.Differences++
		if reported {
			continue
		}
		reported = true
		if err := c.report(name, one, difference); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) report(name string, failed Case, difference *Difference) error {
	firstLine, _, _ := strings.Cut(difference.String(), "\n")
	fmt.Fprintf(c.out, "seed %d, topology %s, %s on %d partitions: %s\n", c.Seed, name, failed.Feed, failed.Partitions, firstLine)
	if c.shrunk >= c.Shrink {
		return nil
	}
	c.shrunk++
	stopped := difference.Err != nil
	small := Shrink(failed, func(candidate Case) bool {
		d, err := Run(candidate)
		if err != nil || d == nil || (d.Err != nil) != stopped {
			return false
		}
		difference = d
		return true
	})
	fmt.Fprintf(c.out, "%v\n%s\n", small, difference.Details())
	if c.Dir == "" {
		return nil
	}
	path := filepath.Join(c.Dir, fmt.Sprintf("%d-%s.json", c.Seed, name))
	if err := small.save(path); err != nil {
		return fmt.Errorf("save the shrunk case: %w", err)
	}
	fmt.Fprintf(c.out, "  again: make replay-check REPLAYFLAGS='-case %s'\n", path)
	return nil
}

func (c Case) save(path string) error {
	text, err := json.MarshalIndent(c, "", "\t")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

// CheckFile runs a case that [Check] saved, and writes it and any difference to out.
func CheckFile(path string, out io.Writer) (Summary, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Summary{}, err
	}
	var c Case
	if err := json.Unmarshal(text, &c); err != nil {
		return Summary{}, fmt.Errorf("read the case in %s: %w", path, err)
	}
	difference, err := Run(c)
	if err != nil {
		return Summary{}, fmt.Errorf("run the case in %s: %w", path, err)
	}
	summary := Summary{Topologies: 1, Cases: 1}
	fmt.Fprintln(out, c)
	if difference != nil {
		summary.Differences++
		fmt.Fprintln(out, difference.Details())
	}
	return summary, nil
}
