package browser_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/web"
)

// proxy stands before an application that does not run, and can answer for its overview.
type proxy struct {
	handler http.Handler
	answer  atomic.Pointer[http.HandlerFunc]
}

func (p *proxy) set(answer http.HandlerFunc) { p.answer.Store(&answer) }

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if answer := p.answer.Load(); answer != nil && r.URL.Path == "/v1/dashboard/group" {
		(*answer)(w, r)
		return
	}
	p.handler.ServeHTTP(w, r)
}

// setHotKeys puts keys into the overview, hottest first.
func (p *proxy) setHotKeys(keys ...string) {
	var entries []string
	for i, key := range keys {
		entries = append(entries, fmt.Sprintf(`{"topic":"clicks","partition":0,"key":%q,"share":0.1,"perSecond":%d}`, key, len(keys)-i))
	}
	p.set(func(w http.ResponseWriter, r *http.Request) {
		overview := httptest.NewRecorder()
		p.handler.ServeHTTP(overview, r)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, strings.Replace(overview.Body.String(), `"hotKeys":[]`, `"hotKeys":[`+strings.Join(entries, ",")+`]`, 1))
	})
}

func TestTheTokensLinkProxiesAndTheKeyboardsFocus(t *testing.T) {
	t.Parallel()
	page := browser.Start(t)
	app, err := streams.New("tangle", tangle(t), streams.Brokers("localhost:9092"))
	apptest.Must(t, err)
	handler, err := web.New(app, web.Token(token), web.ShowHotKeys(), web.Stores("orders", "customers"))
	apptest.Must(t, err)
	p := &proxy{handler: handler}
	server := httptest.NewServer(p)
	defer server.Close()

	page.Open(server.URL + "/")
	page.Await("#login", "MILLRACE_WEB_TOKEN", "web.Token")
	page.Eval[string](`location.hash = 'token=` + token + `'`)
	page.Await("#topology", "pairs")
	apptest.Equal(t, page.Eval[string]("location.hash"), "")
	apptest.Equal(t, page.Texts("#operations, #sinks, #outboxes, #letters-card"), nil)

	for _, c := range []struct {
		status        int
		title, reason string
	}{
		{http.StatusForbidden, "Access refused", "not the token"},
		{http.StatusBadGateway, "No connection", "the proxy cannot reach it"},
		{http.StatusOK, "Not the dashboard", "a page of its own"},
		{http.StatusFound, "Signed out", "sign-in page"},
	} {
		p.set(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			w.Header().Set("Location", "/sign-in")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, markup)
		})
		page.Await("#top", c.title, c.reason)
		wantStale(t, page)
		wantInert(t, page)
	}

	p.setHotKeys("a", "b", "c ")
	page.Await("#keys tbody tr:last-child", "“c ”")
	const focused = `document.activeElement.dataset.key ?? document.activeElement.id`
	page.Eval[bool](`document.querySelector('#keys button').focus(), true`)
	p.setHotKeys("b", "c ", "a")
	page.Await("#keys tbody tr:first-child button", "b")
	apptest.Equal(t, page.Eval[string](focused), "a")
	p.setHotKeys("d", "b", "e")
	page.Await("#keys tbody tr:first-child button", "d")
	apptest.Equal(t, page.Eval[string](focused), "keys")

	page.Enter("#lookup-key", "a")
	page.Await("#lookup-result", "There is no answer")
	page.Eval[string](`document.querySelector('#lookup-store').value = 'customers'`)
	page.Eval[bool](`document.querySelector('#lookup-store').dispatchEvent(new Event('change'))`)
	apptest.Equal(t, page.Eval[string](`document.querySelector('#lookup-result').textContent`), "")
}
