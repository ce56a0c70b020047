package bench

import (
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/bench/meter"
	"github.com/millrace/millrace/internal/test/bench/subject"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "subject" {
		m.Run()
	} else if subject.Serve(os.Stdin, os.Stdout) != nil {
		os.Exit(1)
	}
}

func TestEveryWorkloadIsVerifiedAndAWrongOutputIsNot(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the harness reads /proc")
	}
	h := &Harness{Rounds: 1, Limit: time.Minute, Progress: io.Discard}
	apptest.Must(t, h.Connect(kafkatest.Brokers(t)[0]))
	defer h.Close()
	ours := Contender{System: Millrace, Workers: 2, Command: func(int) []string { return []string{os.Args[0], "subject"} }}
	verified := func(w Workload) bool {
		results, err := h.Measure(t.Context(), w, []Contender{ours})
		apptest.Must(t, err)
		return results[0].Verified
	}
	for _, w := range Workloads(0.0005) {
		if !verified(w) {
			t.Errorf("%s gave the wrong output", w.Name)
		}
		if w.Name != "copy" && w.Name != "count" {
			continue
		}
		doubled := w
		doubled.Fill = func(in *input) {
			w.Fill(in)
			in.send(in.main, key(0), event(0), 0)
		}
		if verified(doubled) {
			t.Errorf("%s passed with a record too many", w.Name)
		}
	}
}

func TestACostIsTakenFromPairsOfRunsWhateverTheDrift(t *testing.T) {
	base, other := Result{System: "plain"}, Result{System: "costly"}
	for _, cpu := range []time.Duration{10 * time.Second, 20 * time.Second, 40 * time.Second} {
		base.runs = append(base.runs, usage{Usage: meter.Usage{CPU: cpu, Wall: time.Second}})
		other.runs = append(other.runs, usage{Usage: meter.Usage{CPU: cpu * 105 / 100, Wall: cpu / 20}})
	}
	var text strings.Builder
	WriteCost(&text, base, other)
	apptest.Equal(t, strings.Split(text.String(), "\n")[2:4], []string{"CPU  +5.0% (+5.0% to +5.0%)", "time +0.0% (-55.1% to +122.6%)"})
}
