// Command postgres runs a throwaway PostgreSQL server on loopback.
//
//	postgres                     serve until interrupted, and print the URL
//	postgres COMMAND [ARG...]    run COMMAND with MILLRACE_TEST_POSTGRES set to the URL
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/millrace/millrace/internal/test/launch"
	"github.com/millrace/millrace/internal/test/pgtest"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "postgres:", err)
		os.Exit(launch.ExitStatus(err))
	}
}

func run(command []string) (err error) {
	ctx, stop := launch.UntilSignal()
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
	return launch.Run(ctx, command, append(os.Environ(), pgtest.URLEnv+"="+server.URL()), os.Stdin)
}
