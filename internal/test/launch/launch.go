// Package launch runs a command for as long as a throwaway server is up.
//
// Only the commands that start Kafka, PostgreSQL and S3 for tests call it.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// stopWait is how long an interrupted command has before it is killed.
const stopWait = 10 * time.Second

// UntilSignal returns a context that ends when the process is told to stop, so that it can still stop its server.
func UntilSignal() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// Run runs a command with the output of this process, and interrupts it when ctx ends. Its input may be nil.
func Run(ctx context.Context, command, env []string, input io.Reader) error {
	child := exec.CommandContext(ctx, command[0], command[1:]...)
	child.Env = env
	child.Stdin = input
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) }
	child.WaitDelay = stopWait
	if err := child.Run(); err != nil {
		return fmt.Errorf("%s: %w", command[0], err)
	}
	return nil
}

// ExitStatus returns the status with which the command failed, or 1 for any other failure.
func ExitStatus(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		return exit.ExitCode()
	}
	return 1
}
