// Command apidiff fails if the API in the working directory breaks that of another checkout.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/millrace/millrace/internal/test/repo"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "apidiff:", err)
		os.Exit(1)
	}
}

func run() error {
	list := flag.Bool("list", false, "print the API of the earlier checkout, and compare nothing")
	flag.Parse()
	if flag.NArg() != 1 {
		return errors.New("give the directory of the earlier checkout")
	}
	before, beforeErr := repo.API(flag.Arg(0))
	if *list && beforeErr == nil {
		_, err := fmt.Println(strings.Join(before, "\n"))
		return err
	}
	after, afterErr := repo.API(".")
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	breaks := repo.Breaks(before, after)
	for _, line := range breaks {
		fmt.Println("removed or changed:", line)
	}
	if len(breaks) > 0 {
		return fmt.Errorf("%d of %d declarations are broken", len(breaks), len(before))
	}
	fmt.Printf("apidiff: all %d declarations are kept, and %d are new\n", len(before), len(after)-len(before))
	return nil
}
