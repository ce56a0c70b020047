package browser_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/web"
)

const (
	token  = "a-token-for-the-tests"
	prefix = "/ops/millrace"
	// markup would add elements of the class "injected", and run, in a page that took it for HTML.
	markup = `"><img class=injected src=x onerror="window.ran=1"><b class=injected>&amp;</b>`
	// slowVariable is set by `make test-browser`.
	slowVariable = "MILLRACE_SLOW_BROWSER_TESTS"
)

func slow(t *testing.T) {
	t.Helper()
	if os.Getenv(slowVariable) == "" {
		t.Skip("it is slow: run `make test-browser`")
	}
}

// instance is a running application, whose handler is under the prefix.
type instance struct {
	*httptest.Server
	app *streams.App
	// die stops it without asking that it stop cleanly.
	die func()
}

// link opens the dashboard with its token.
func (in *instance) link() string { return in.URL + prefix + "/#token=" + token }

// serve runs an instance that exposes all that it can, until the test ends.
func serve(s *apptest.Site, topology *streams.Topology, stores []string, name string, options ...streams.Option) *instance {
	own := []streams.Option{
		streams.Brokers(s.Brokers...), streams.StateDir(s.T.TempDir()), streams.InstanceID(name),
		streams.Standbys(1), streams.Workers(1), streams.MemoryBudget(32 << 20),
	}
	app, err := streams.New(s.ID, topology, append(own, options...)...)
	apptest.Must(s.T, err)
	server := httptest.NewUnstartedServer(nil)
	handler, err := web.New(app, web.Token(token), web.Advertise("http://"+server.Listener.Addr().String()+prefix),
		web.Stores(stores...), web.ShowHotKeys(), web.ShowDeadLetters())
	apptest.Must(s.T, err)
	server.Config.Handler = http.StripPrefix(prefix, handler)
	server.Start()
	ctx, cancel := context.WithCancel(s.T.Context())
	done, dead := make(chan error), false
	go func() { done <- app.Run(ctx) }()
	s.T.Cleanup(func() {
		server.Close()
		if err := <-done; !dead && !errors.Is(err, streams.ErrFenced) {
			apptest.Must(s.T, err)
		}
	})
	return &instance{Server: server, app: app, die: func() {
		dead = true
		server.Close()
		cancel()
	}}
}

func build(t *testing.T, b *streams.Builder) *streams.Topology {
	t.Helper()
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// wantInert checks that no markup has become an element, and that the page's
// policy would not let any.
func wantInert(t *testing.T, page *browser.Page) {
	t.Helper()
	apptest.Equal(t, page.Eval[int](`document.querySelectorAll('.injected').length + (window.ran ?? 0)`), 0)
	apptest.Equal(t, page.Eval[string](`try { document.createElement('p').innerHTML = '<b>'; 'allowed' } catch (e) { e.name }`),
		"TypeError")
}

// wantFit checks, on a phone's screen, that nothing has to be scrolled sideways. It saves the page at both widths.
func wantFit(t *testing.T, page *browser.Page, screenshot string) {
	t.Helper()
	page.Screenshot(screenshot + "-wide")
	page.Resize(390, 844)
	page.Await("#topology .listed", "/s")
	page.Screenshot(screenshot + "-narrow")
	apptest.Equal(t, page.Eval[[]string](`[document.documentElement, ...document.querySelectorAll('.card > div')]
		.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.tagName)`), nil)
	apptest.Equal(t, page.Eval[[]string](`[...document.querySelectorAll('#topology, #lookup-key')]
		.filter(e => e.checkVisibility() && e.offsetWidth < 200).map(e => e.id)`), nil)
	page.Resize(1280, 900)
}

// wantStale checks that nothing on the page claims to be well, and that the reason is in view at its very end.
func wantStale(t *testing.T, page *browser.Page) {
	t.Helper()
	page.Await("#tile-lag", "unknown")
	page.Await("#tile-tasks", "unknown")
	apptest.Equal(t, page.Texts(".pill.good"), nil)
	apptest.Equal(t, page.Eval[bool](`(() => {
		scrollTo(0, document.body.scrollHeight);
		const [alarm, scrolled] = [document.querySelector('.alarm').getBoundingClientRect(), scrollY];
		scrollTo(0, 0);
		return scrolled > 200 && alarm.top >= 0 && alarm.bottom <= innerHeight;
	})()`), true)
}
