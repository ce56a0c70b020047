package main

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/millrace/millrace/internal/test/bench"
)

const (
	resultsFile   = "build/bench.json"
	latenciesFile = "build/bench-latency.json"
	chartFile     = "build/bench.svg"
)

// readList takes a missing file for an empty list.
func readList[T any](path string) (list []T, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s, which can be deleted: %w", path, err)
	}
	return list, nil
}

func writeList[T any](path string, list []T) error {
	data, err := json.Marshal(list, jsontext.Multiline(true))
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

func writeChart(results []bench.Result) error {
	return os.WriteFile(chartFile, []byte(bench.Chart(results)), 0o644)
}

// reportStored prints the results of earlier runs, and draws them again.
func reportStored() error {
	results, resultsErr := readList[bench.Result](resultsFile)
	latencies, latenciesErr := readList[bench.Latency](latenciesFile)
	if err := errors.Join(resultsErr, latenciesErr); err != nil {
		return err
	}
	if len(results) == 0 {
		return fmt.Errorf("%s has no results: run make bench first", resultsFile)
	}
	bench.WriteReport(os.Stdout, results)
	bench.WriteLatencies(os.Stdout, latencies)
	return writeChart(results)
}
