package web

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed assets
var assets embed.FS

// contentPolicy lets the page load only its own files, and turn no string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// ShowHotKeys puts this instance's hottest keys, as [streams.App.HotKeys] finds them,
// on the dashboard. They are keys of every input topic, whichever [Stores] are named.
func ShowHotKeys() Option {
	return Option{func(c *config) error {
		c.hotKeys = true
		return nil
	}}
}

// addDashboard adds the dashboard's routes. The handler may be under a prefix, so
// the page's links are relative.
func (h *handler) addDashboard() {
	d := &dashboard{handler: h, topology: drawingOf(h.core.Config().Plan)}
	h.open("GET /{$}", http.HandlerFunc(servePage))
	h.open("GET /assets/{name}", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r.PathValue("name")) }))
	h.guarded("GET "+reportPath, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { respond(w, http.StatusOK, d.report()) }))
	h.guarded("GET /v1/dashboard/group", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond(w, http.StatusOK, d.overview(r.Context()))
	}))
	if h.deadLetters {
		h.guarded("GET /v1/dashboard/dead-letters", letterReader{handler: h, turn: make(chan struct{}, 1)})
	}
}

func servePage(w http.ResponseWriter, r *http.Request) {
	// Without its slash, a prefix would be left out of the page's links.
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(asked, "/") && !strings.HasSuffix(asked, "/") {
		w.Header().Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusFound)
		return
	}
	serveAsset(w, "index.html")
}

func serveAsset(w http.ResponseWriter, name string) {
	data, err := assets.ReadFile("assets/" + name)
	if err != nil {
		refuse(w, http.StatusNotFound, "there is no such file")
		return
	}
	// Not package mime, which heeds the machine's own table.
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	w.Header().Set("Content-Type", types[path.Ext(name)]+"; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	_, _ = w.Write(data)
}
