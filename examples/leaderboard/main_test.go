package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// table turns rows whose columns are apart by spaces into the program's output.
func table(rows ...string) string {
	return strings.ReplaceAll(strings.Join(rows, "\n"), " ", "\t") + "\n"
}

func wantOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func saved(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "flights.jsonl")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

var inUTC = table(
	"2024-03-30 1 QMC 3 2", "2024-03-30 2 QMA 2 2", "2024-03-30 3 QMB 1 1",
	"2024-03-31 1 QMB 3 2", "2024-03-31 2 QMD 2 2", "2024-03-31 3 QMA 1 1",
	"2024-04-01 1 QMA 1 1")

func TestTheSampleInThreeZones(t *testing.T) {
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"by default": {want: inUTC},
		// The 31st has 23 hours, and ends at 23:00 UTC.
		"London": {[]string{"-zone", "Europe/London", "-n", "2"}, table(
			"2024-03-30 1 QMC 3 2", "2024-03-30 2 QMA 2 2", "2024-03-31 1 QMD 2 2", "2024-03-31 2 QMA 1 1",
			"2024-04-01 1 QMB 2 2", "2024-04-01 2 QMA 1 1")},
		// Days end at 18:30 UTC.
		"Kolkata": {[]string{"-zone", "Asia/Kolkata", "-n", "2"}, table(
			"2024-03-30 1 QMA 2 2", "2024-03-30 2 QMC 2 1", "2024-03-31 1 QMD 2 2", "2024-03-31 2 QMB 1 1",
			"2024-04-01 1 QMA 2 2", "2024-04-01 2 QMB 2 2")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantOutput(t, c.want, c.args...)
		})
	}
}

func TestTheOrderOfTheFileMakesNoDifference(t *testing.T) {
	t.Parallel()
	text, err := sample.ReadFile("sample/flights.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Fields(string(text))
	slices.Reverse(lines)
	wantOutput(t, inUTC, "-flights", saved(t, "\ufeff"+strings.Join(lines, "\r\n")))
}

func TestMistakesAreNamed(t *testing.T) {
	for cause, args := range map[string][]string{
		`-zone is "Europe/Lundon", which is no time zone`: {"-zone", "Europe/Lundon"},
		`-zone is "Local"`:                   {"-zone", "Local"},
		`-zone is ""`:                        {"-zone", ""},
		"-n is 0: use 1 to 10000":            {"-n", "0"},
		"-n is 10001":                        {"-n", "10001"},
		"name the file with -flights":        {"flights.jsonl"},
		"missing.jsonl":                      {"-flights", "missing.jsonl"},
		"line 1: the destination is missing": {"-flights", saved(t, `{"time":"2024-03-30T06:10:00Z","origin":"QMC"}`)},
	} {
		if err := run(t.Context(), args, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}
