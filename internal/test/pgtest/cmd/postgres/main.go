// Command postgres runs a throwaway PostgreSQL server on loopback.
//
//	postgres                     serve until interrupted, and print the URL
//	postgres COMMAND [ARG...]    run COMMAND with MILLRACE_TEST_POSTGRES set to the URL
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/test/pgtest"
)

func main() {
	err := run(os.Args[1:])
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "postgres:", err)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		os.Exit(exit.ExitCode())
	}
	os.Exit(1)
}

func run(command []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	server, err := pgtest.Start(ctx, pgtest.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	fmt.Fprintf(os.Stderr, "PostgreSQL is serving on %s. Its files, in %s, are deleted when it stops.\n", server.Addr(), server.Dir())
	if len(command) == 0 {
		fmt.Println(server.URL())
		<-ctx.Done()
		return nil
	}

	child := exec.CommandContext(ctx, command[0], command[1:]...)
	child.Env = append(os.Environ(), pgtest.URLEnv+"="+server.URL())
	child.Stdin = os.Stdin
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) }
	child.WaitDelay = 10 * time.Second
	if err := child.Run(); err != nil {
		return fmt.Errorf("%s: %w", command[0], err)
	}
	return nil
}
