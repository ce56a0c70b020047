package sinks

import (
	"flag"
	"testing"
)

// TestMain runs more tests at once than there may be cores, since those on brokers mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}
