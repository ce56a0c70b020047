package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// asProgram makes the test binary run main, so that there is a process to kill.
const asProgram = "TUTORIAL_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// TestAKillLosesAndDoublesNothing takes the steps of docs/guide/tutorial.md.
func TestAKillLosesAndDoublesNothing(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	const batch = 50
	ticks := make(chan time.Time, 3*batch)
	pay := func() {
		for range batch {
			ticks <- time.Time{}
		}
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(playground(ctx, ticks, writer)) }()
	defer func() {
		cancel()
		_, _ = io.Copy(io.Discard, reader) // Waits until the playground has cleared up.
	}()
	lines := bufio.NewScanner(reader)
	if !lines.Scan() {
		t.Fatal(lines.Err())
	}
	brokers := strings.TrimPrefix(lines.Text(), "export ")
	awaitTotal := func(cents int) {
		t.Helper()
		want := fmt.Sprintf("paid %d, counted %[1]d", cents)
		for lines.Text() != want {
			last := lines.Text()
			if !lines.Scan() {
				t.Fatalf("got %q and then %v, want %q", last, lines.Err(), want)
			}
		}
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, os.Args[0], args...)
		cmd.Env = append(os.Environ(), asProgram+"=1", brokers)
		cmd.Stderr = t.Output()
		return cmd
	}
	state := t.TempDir()
	start := func() (kill func()) {
		cmd := command("run", "--state-dir", state)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		kill = func() {
			_ = cmd.Process.Kill() // Both fail only because the process has been killed.
			_ = cmd.Wait()
		}
		t.Cleanup(kill)
		return kill
	}

	kill := start()
	pay()
	awaitTotal(batch * 100)
	pay()
	kill()
	tasks := filepath.Join(state, "spending", "tasks")
	if err := os.Rename(tasks, filepath.Join(t.TempDir(), "lost")); err != nil {
		t.Fatal(err)
	}
	pay()
	start()
	awaitTotal(3 * batch * 100)

	status, err := command("status").Output()
	if err != nil || !strings.Contains(string(status), "1 member") {
		t.Errorf("status printed %q and ended with %v, want one member", status, err)
	}
}
