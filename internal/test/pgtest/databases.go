package pgtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// URLEnv is the environment variable with the URL of a throwaway server, as its superuser.
	URLEnv = "MILLRACE_TEST_POSTGRES"

	timeout = 90 * time.Second
)

// Need skips the test unless there is a server, since `make test` must need only Go.
func Need(t testing.TB) {
	t.Helper()
	if os.Getenv(URLEnv) == "" {
		t.Skip("needs PostgreSQL: run `make test-postgres`")
	}
}

// StartServer starts a server that lasts as long as the test. It calls [Need].
func StartServer(t testing.TB, cfg Config) *Server {
	t.Helper()
	Need(t)
	server, err := Start(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Errorf("stop PostgreSQL: %v", err)
		}
	})
	return server
}

// DB is a database for one test. Its methods fail the test on an error.
type DB struct {
	// URL has a superuser's name and password.
	URL string
	// Pool is for the test's own statements.
	Pool *pgxpool.Pool

	t testing.TB
}

// Database creates an empty database on the shared server, and drops it when the test ends. It calls [Need].
func Database(t testing.TB) *DB {
	t.Helper()
	Need(t)
	server := os.Getenv(URLEnv)
	name := "test_" + strings.ToLower(rand.Text()[:10])
	must(t, execute(server, "create database "+name+" template template0"))
	t.Cleanup(func() { must(t, execute(server, "drop database "+name+" with (force)")) })
	address, err := url.Parse(server)
	must(t, err)
	address.Path = "/" + name
	return Open(t, address.String())
}

func execute(address, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// Open connects to a database until the test ends. Its statements outlast a restart of the server.
func Open(t testing.TB, address string) *DB {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(address)
	must(t, err)
	cfg.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true }
	cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec // tests alter their tables
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	must(t, err)
	t.Cleanup(pool.Close)
	return &DB{URL: address, Pool: pool, t: t}
}

// Exec runs a statement, or several if there are no arguments.
func (db *DB) Exec(sql string, args ...any) {
	db.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err := db.Pool.Exec(ctx, sql, args...)
	must(db.t, err)
}

// Rows returns a query's rows as psql prints them: the columns as text, joined by "|". Null is "NULL".
func (db *DB) Rows(sql string, args ...any) []string {
	db.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	rows, _ := db.Pool.Query(ctx, sql, append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)...)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var columns []string
		for _, value := range row.RawValues() {
			if value == nil {
				value = []byte("NULL")
			}
			columns = append(columns, string(value))
		}
		return strings.Join(columns, "|"), nil
	})
	must(db.t, err)
	return lines
}

// Backup dumps the database with pg_dump. The function returned puts its tables back as they were, in one transaction.
func (db *DB) Backup() (restore func()) {
	db.t.Helper()
	dump := db.run(nil, "pg_dump")
	return func() {
		db.t.Helper()
		script := append([]byte("drop schema public cascade; create schema public;\n"), dump...)
		db.run(script, "psql", "--no-psqlrc", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-")
	}
}

func (db *DB) run(input []byte, tool string, args ...string) []byte {
	db.t.Helper()
	system, err := findInstallation()
	must(db.t, err)
	var complaints strings.Builder
	cmd := exec.CommandContext(db.t.Context(), system.tool(tool), append(args, "--dbname="+db.URL)...)
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		must(db.t, fmt.Errorf("%s: %w\n%s", tool, err, &complaints))
	}
	return output
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
