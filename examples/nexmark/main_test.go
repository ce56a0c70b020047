package main

import (
	"io"
	"strings"
	"testing"
)

func TestItPrintsResults(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"-query", "q17", "-events", "500", "-n", "3"}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if got := strings.Count(out.String(), `"day":"2025-01-15"`); got != 3 {
		t.Errorf("printed %d rows, want 3:\n%s", got, out.String())
	}
}

func TestAnUnknownQueryIsRefused(t *testing.T) {
	err := run(t.Context(), []string{"-query", "q23"}, io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "q0 to q22") {
		t.Errorf("got %v, want the names of the queries", err)
	}
}
