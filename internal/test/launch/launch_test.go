//go:build unix

package launch

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestACommandGetsItsEnvironmentAndInputAndGivesItsStatus(t *testing.T) {
	err := Run(t.Context(), []string{"sh", "-c", "read ones; exit $TENS$ones"}, []string{"TENS=4"}, strings.NewReader("2\n"))
	if ExitStatus(err) != 42 {
		t.Errorf("got %v, want status 42", err)
	}
	if err := Run(t.Context(), []string{filepath.Join(t.TempDir(), "missing")}, nil, nil); err == nil || ExitStatus(err) != 1 {
		t.Errorf("a missing command gave %v", err)
	}
}
