// Instance is one process of the chaos harness's application. Its arguments are the
// address of its link and its settings as JSON.
package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "instance:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("the harness starts this program: run `make chaos`")
	}
	var in app.Instance
	if err := json.Unmarshal([]byte(args[1]), &in); err != nil {
		return err
	}
	instance, err := app.New(in, proxy.Through(args[0]), os.Stderr)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		// The harness holds the other end, so this process never outlives it for long.
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	err = instance.Run(ctx)
	for _, drop := range instance.Status().Counts.Dropped {
		fmt.Fprintf(os.Stderr, "dropped: %+v\n", drop)
	}
	return err
}
