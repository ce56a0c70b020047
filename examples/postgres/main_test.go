package main

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSchema returns a URL whose search path is an empty schema.
func newSchema(t *testing.T) string {
	address := os.Getenv("MILLRACE_TEST_POSTGRES")
	if address == "" {
		t.Skip("needs PostgreSQL: run `make test-postgres`")
	}
	conn, err := pgx.Connect(t.Context(), address)
	check(t, err)
	schema := "example_" + strings.ToLower(rand.Text())
	_, err = conn.Exec(t.Context(), "create schema "+schema)
	check(t, err)
	t.Cleanup(func() {
		_, err := conn.Exec(context.Background(), "drop schema "+schema+" cascade")
		check(t, err)
		check(t, conn.Close(context.Background()))
	})
	return address + "&search_path=" + schema
}

func TestEachRunLeavesTheTotalsOfItsOwnFile(t *testing.T) {
	address := newSchema(t)
	other := filepath.Join(t.TempDir(), "other.jsonl")
	check(t, os.WriteFile(other, []byte(`{"time":"2024-01-01T00:00:00Z","origin":"QPB","delay":5}`), 0o600))
	const sampleTotals = "QPA\t4\t101\nQPB\t3\t-9\nQPC\t2\t46\nQPD\t1\t4\n"
	for _, c := range []struct{ file, brokers, want string }{
		{"", "", sampleTotals},
		{"", os.Getenv("MILLRACE_TEST_BROKERS"), sampleTotals},
		{other, "", "QPB\t1\t5\n"},
	} {
		var out strings.Builder
		check(t, run(t.Context(), []string{"-database", address, "-flights", c.file, "-brokers", c.brokers}, &out, io.Discard))
		if out.String() != c.want {
			t.Fatalf("the table holds:\n%swant:\n%s", &out, c.want)
		}
	}
}

func TestAMistypedURLDoesNotShowThePassword(t *testing.T) {
	for _, args := range [][]string{
		{"-database", "postgres://me:a@secret@127.0.0.1/db"},
		{"-database", "postgres://me:12/secret@127.0.0.1/db"},
		{"-database", "postgres://me:%secret@127.0.0.1/db"},
		{"-database", "postgre://me:secret@127.0.0.1/db?sslmode=disable"},
		{"-database", "host=127.0.0.1 password=a secret"},
		{"postgres://me:secret@127.0.0.1/db"},
		{},
	} {
		err := run(t.Context(), args, io.Discard, io.Discard)
		if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), "-database") {
			t.Errorf("%q gave: %v", args, err)
		}
	}
}
