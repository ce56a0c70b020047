package testutil_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/testutil"
)

func TestOutsideATestAFailurePanics(t *testing.T) {
	d := testutil.NewDriver(nil, wordCount())
	defer d.Close()
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "cannot go back") {
			t.Errorf("the panic is %q, want the driver's failure", got)
		}
	}()
	d.Advance(-1)
}
