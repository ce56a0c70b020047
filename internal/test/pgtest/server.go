// Package pgtest runs the system's PostgreSQL for tests, on loopback.
//
// Most tests need only [Database], which skips them unless they run under
// `make test-postgres`. A test that crashes its server starts its own with
// [StartServer], and one that loses replies connects through a [Proxy].
//
// Only tests and harnesses call it.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	superuser    = "millrace"
	startTimeout = 90 * time.Second
	pollInterval = 25 * time.Millisecond
)

// Config describes a server. The zero value is a small one that does not wait for the disk.
type Config struct {
	// Settings add to or replace the defaults, as in {"fsync": "on"}.
	Settings map[string]string
}

// Server is PostgreSQL on loopback, with its files in a temporary directory. The
// server and the files go when the process that started it ends, however it ends.
//
// Crash, Restart and Stop must not be called concurrently.
type Server struct {
	system   installation
	dir      string
	addr     string
	password string
	args     []string

	process *os.Process
	exited  chan struct{}

	cleaner     *exec.Cmd
	cleanerPipe io.Closer
}

// Start starts a server and waits until it takes connections. The context bounds only the start.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	system, err := findInstallation()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "millrace-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{system: system, dir: dir, password: rand.Text()}
	if err := s.create(ctx, cfg); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Server) create(ctx context.Context, cfg Config) error {
	if err := s.system.give(s.dir); err != nil {
		return err
	}
	if err := s.startCleaner(); err != nil {
		return err
	}
	if err := s.initialize(ctx); err != nil {
		return err
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	s.addr = net.JoinHostPort("127.0.0.1", port)
	s.args = []string{
		"-D", s.path("data"), "-p", port, "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
		"-c", "dynamic_shared_memory_type=mmap", // in the data directory, and so deleted with it
		"-c", "fsync=off", "-c", "shared_buffers=32MB", "-c", "max_connections=200", "-c", "jit=off",
	}
	for name, value := range cfg.Settings {
		s.args = append(s.args, "-c", name+"="+value)
	}
	return s.Restart(ctx)
}

// startCleaner starts a shell that stops the server and deletes its files once a
// pipe closes, whose other end only this process holds.
func (s *Server) startCleaner() (err error) {
	const script = `trap '' HUP INT TERM; read -r _; "$0" stop -s -m immediate -D "$1/data"; rm -rf "$1"`
	cleaner := s.system.command(context.Background(), "sh", "-c", script, s.system.tool("pg_ctl"), s.dir)
	s.cleanerPipe, err = cleaner.StdinPipe()
	if err != nil {
		return err
	}
	if err := cleaner.Start(); err != nil {
		return fmt.Errorf("start the shell that ends PostgreSQL with this process: %w", err)
	}
	s.cleaner = cleaner
	return nil
}

func (s *Server) initialize(ctx context.Context) error {
	passwordFile := s.path("password")
	if err := os.WriteFile(passwordFile, []byte(s.password), 0o600); err != nil {
		return err
	}
	if err := s.system.give(passwordFile); err != nil {
		return err
	}
	initdb := s.system.command(ctx, s.system.tool("initdb"), "-D", s.path("data"), "--no-sync", "--no-locale", "--encoding=UTF8",
		"--username="+superuser, "--pwfile="+passwordFile, "--auth=scram-sha-256")
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}

// freePort picks from below the ephemeral range, so that no outgoing connection takes the port while the server is down.
func freePort() (port string, err error) {
	for range 100 {
		port = strconv.Itoa(12000 + mathrand.IntN(20000))
		var listener net.Listener
		listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return "", fmt.Errorf("find a port for PostgreSQL: %w", err)
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

// Addr returns the server's host and port.
func (s *Server) Addr() string { return s.addr }

// Dir returns the directory that holds server.log and data.
func (s *Server) Dir() string { return s.dir }

// URL returns the URL of the database "postgres", with a superuser's name and password.
func (s *Server) URL() string {
	address := url.URL{
		Scheme: "postgres", User: url.UserPassword(superuser, s.password), Host: s.addr, Path: "/postgres", RawQuery: "sslmode=disable",
	}
	return address.String()
}

// Crash ends the server with no checkpoint and no word to its clients' transactions. Its data stays.
func (s *Server) Crash() {
	if s.running() {
		_ = s.process.Signal(syscall.SIGQUIT) // fails only if it has just exited
		<-s.exited
	}
}

// Restart starts the server again on its old data and port, crashing it first if it
// still runs, and waits until it has recovered.
func (s *Server) Restart(ctx context.Context) error {
	s.Crash()
	log, err := os.OpenFile(s.path("server.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	server := s.system.command(context.Background(), s.system.tool("postgres"), s.args...)
	server.Stdout = log
	server.Stderr = log
	if err := server.Start(); err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	exited := make(chan struct{})
	s.process = server.Process
	s.exited = exited
	go func() {
		_ = server.Wait() // a signal is the usual way out; the log explains any other
		close(exited)
	}()
	return s.await(ctx)
}

func (s *Server) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, s.URL())
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(pollInterval):
		case <-s.exited:
			return fmt.Errorf("PostgreSQL has exited; its log ends:\n%s", s.logTail())
		case <-ctx.Done():
			return fmt.Errorf("PostgreSQL does not answer: %w; its log ends:\n%s", err, s.logTail())
		}
	}
}

func (s *Server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

func (s *Server) logTail() string {
	const limit = 4 << 10
	log, err := os.ReadFile(s.path("server.log"))
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-limit):])
}

// Stop ends the server and deletes its files. Calling it again does nothing.
func (s *Server) Stop() error {
	s.Crash()
	if s.cleaner != nil {
		_ = s.cleanerPipe.Close()
		_ = s.cleaner.Wait() // whatever it has left is reported below
		s.cleaner = nil
	}
	return os.RemoveAll(s.dir)
}
