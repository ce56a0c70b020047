// Command subject runs the benchmark's jobs with Millrace.
package main

import (
	"fmt"
	"os"

	"github.com/millrace/millrace/internal/test/bench/subject"
)

func main() {
	if err := subject.Serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "subject:", err)
		os.Exit(1)
	}
}
