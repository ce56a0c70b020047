package nexmark

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/bench/meter"
)

func took(backend string, seconds int) sample {
	d := time.Duration(seconds) * time.Second
	return sample{Usage: meter.Usage{CPU: d, PeakMiB: float64(100 * seconds)}, backend: backend, elapsed: d}
}

func TestFlinksRunsAreChosenByTrialsAndTime(t *testing.T) {
	type seconds = map[string]int
	for _, c := range []struct {
		name        string
		trial, full seconds
		want        string
	}{
		{"far behind", seconds{Heap: 1, RocksDB: 3}, seconds{Heap: 4}, "heap heap heap"},
		{"level in the trial", seconds{Heap: 2, RocksDB: 2}, seconds{Heap: 7, RocksDB: 5}, "heap rocksdb rocksdb rocksdb"},
		{"a cold first trial", seconds{Heap: 4, RocksDB: 2}, seconds{Heap: 6, RocksDB: 10}, "heap rocksdb heap"},
		{"out of time", seconds{Heap: 20, RocksDB: 20}, seconds{Heap: 40, RocksDB: 50}, "heap rocksdb"},
	} {
		runs, err := schedule{
			backends: []string{Heap, RocksDB}, rounds: 3, queryTime: 30 * time.Second,
			try:     func(backend string) (sample, error) { return took(backend, c.trial[backend]), nil },
			measure: func(backend string) (sample, error) { return took(backend, c.full[backend]), nil },
		}.run()
		must(t, err)
		var backends []string
		for _, run := range runs {
			backends = append(backends, run.backend)
		}
		if got := strings.Join(backends, " "); got != c.want {
			t.Errorf("%s: ran %s, want %s", c.name, got, c.want)
		}
	}
}
