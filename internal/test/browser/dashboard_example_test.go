package browser_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
)

// startDashboardExample runs examples/dashboard until the test ends, and returns the first line that it prints.
func startDashboardExample(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "dashboard")
	if out, err := exec.Command("go", "build", "-o", program, "../../../examples/dashboard").CombinedOutput(); err != nil {
		t.Fatalf("build the example: %v\n%s", err, out)
	}
	command := exec.Command(program)
	printed, err := command.StdoutPipe()
	apptest.Must(t, err)
	apptest.Must(t, command.Start())
	t.Cleanup(func() {
		apptest.Must(t, command.Process.Signal(os.Interrupt))
		apptest.Must(t, command.Wait())
	})
	line, err := bufio.NewReader(printed).ReadString('\n')
	apptest.Must(t, err)
	return line
}

func TestTheExamplesPrintedAddressOpensTheDashboard(t *testing.T) {
	// The example sells a product of this name.
	const markup = `<img src=x onerror="alert(1)">`
	page := browser.Start(t)
	line := startDashboardExample(t)

	page.Open(strings.Fields(line)[1])
	page.Await("#instances tbody tr", "east", "west", "running 4 4")
	page.Await("#tile-tasks", "8 of 8")
	page.Await("#keys", "flour", markup)
	page.Await("#dropped", "dead-lettered")
	page.Await("#stores tbody", "KiB")
	apptest.Equal(t, page.Eval[string]("location.hash"), "")

	page.Eval[string](`document.querySelector('#lookup-store').value = 'sales-by-minute'`)
	page.Enter("#lookup-key", markup)
	page.Await("#lookup-result", "Window", markup)
	for _, scheme := range []string{"dark", "light"} {
		page.Prefer(scheme)
		page.Screenshot("shop-" + scheme)
	}
	page.Resize(400, 800)
	page.Screenshot("shop-narrow")
	apptest.Equal(t, page.Eval[bool]("document.documentElement.scrollWidth <= 400"), true)
}
