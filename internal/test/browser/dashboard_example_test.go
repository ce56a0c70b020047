package browser_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// startDashboardExample runs examples/dashboard until the test ends, and returns the first link that it prints.
func startDashboardExample(t *testing.T, args ...string) (string, *os.Process) {
	t.Helper()
	program := filepath.Join(t.TempDir(), "dashboard")
	if out, err := exec.Command("go", "build", "-o", program, "../../../examples/dashboard").CombinedOutput(); err != nil {
		t.Fatalf("build the example: %v\n%s", err, out)
	}
	command := exec.Command(program, args...)
	command.Stderr = t.Output()
	printed, err := command.StdoutPipe()
	apptest.Must(t, err)
	apptest.Must(t, command.Start())
	t.Cleanup(func() {
		apptest.Must(t, command.Process.Signal(os.Interrupt))
		apptest.Must(t, command.Wait())
	})
	line, err := bufio.NewReader(printed).ReadString('\n')
	apptest.Must(t, err)
	return strings.Fields(line)[1], command.Process
}

func TestTheExamplesPrintedAddressOpensTheDashboard(t *testing.T) {
	page := browser.Start(t)
	link, process := startDashboardExample(t)

	page.Open(link)
	page.Await("#instances tbody tr", "east", "west", "running 4 4")
	page.Await("#tile-tasks", "8 of 8")
	page.Await("#dropped tbody", "sales source decode error dead-lettered")
	page.Await("#topology .step:has(.warn)", "sales source", "dead-lettered")
	page.Await("#stores tbody", "KiB")
	apptest.Equal(t, page.Eval[string]("location.hash"), "")

	// The hottest key leads to a bar of its topic, on its instance.
	page.Await("#keys tbody tr:first-child", "flour products-repartition")
	page.Await("#partitions h3", "sales, discounts", "products-repartition")
	kafkatest.Eventually(t, "the key's partition to be on its instance", func() bool {
		return page.Eval[bool](`(([, , partition, instance]) => document.querySelector('.spread:last-child .bars').children[partition]
			?.title.includes(' on ' + instance + ':') ?? false)([...document.querySelector('#keys tbody tr').cells].map(c => c.innerText))`)
	})

	page.Eval[string](`document.querySelector('#lookup-store').value = 'sales-by-minute'`)
	page.Enter("#lookup-key", "flour")
	page.Await("#lookup-result", "Window", "“flour”")
	page.Click("#letters-read")
	page.Await("#letters tbody", `"cents": "4.20"`)
	page.Eval[bool](`document.activeElement.blur(), scrollTo(0, 0), true`)
	page.Prefer("dark")
	page.Screenshot("healthy-dark")
	page.Prefer("light")
	wantFit(t, page, "healthy")

	apptest.Must(t, process.Signal(syscall.SIGSTOP))
	defer func() { apptest.Must(t, process.Signal(syscall.SIGCONT)) }()
	page.Await("#top", "No connection", "does not answer", "The figures are from")
	wantStale(t, page)
	page.Screenshot("frozen")
}
