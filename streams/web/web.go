// Package web serves a running application over HTTP: queries of its stores as
// JSON, health and readiness, and a dashboard. It also carries queries between
// instances, so that any of them answers for any key.
//
// The handler only reads. It listens on nothing: mount it on a server of your own,
// under [http.StripPrefix] if it is not at the root.
//
//	GET /healthz                     200 or 503, as App.Live; needs no token
//	GET /readyz                      200 or 503, as App.Ready; needs no token
//	GET /v1/instances                {"instances": [{"name", "address", "self", "active", "standby", "warmup"}]}
//	GET /v1/stores                   {"stores": [{"name", "kind", "keyType", "valueType", "global"}]}
//	GET /v1/stores/NAME?key=TEXT     {"entries": [{"key", "value", "time", "start", "end"}], "next"}
//
// A key that has no row gives no entries and no next. Only windows and sessions have a
// start and an end. A string key is written as it is, and any other as JSON. A failure is
// {"error": TEXT, "retryable": BOOL}. docs/reference/http.md lists the other parameters.
package web

import (
	"errors"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// handler is one application's routes.
type handler struct {
	config
	app    *streams.App
	core   *runtime.App
	mux    *http.ServeMux
	client *http.Client
	// exposed holds the stores that were named.
	exposed map[string]*storequery.Store
	queries *storequery.Client
	// busy holds a token for each guarded request in progress.
	busy chan struct{}
}

// New returns the application's handler, which needs a [Token] or a [Middleware].
// Call it once, before [streams.App.Run].
func New(app *streams.App, options ...Option) (http.Handler, error) {
	if app == nil {
		return nil, errors.New("the application is nil: get one from streams.New, and check its error")
	}
	config, err := configure(options)
	if err != nil {
		return nil, err
	}
	h := &handler{
		config: config, app: app, core: (*runtime.App)(app), mux: http.NewServeMux(),
		client: peerClient(config.transport), busy: make(chan struct{}, maxRequests),
	}
	h.open("GET /healthz", probe(app.Live))
	h.open("GET /readyz", probe(app.Ready))
	h.guarded("GET /v1/instances", http.HandlerFunc(h.listInstances))
	h.addDashboard()
	if err := errors.Join(h.addStores(), h.addMounts()); err != nil {
		return nil, err
	}
	if config.address != "" {
		if err := h.core.Advertise(config.address); err != nil {
			return nil, err
		}
	}
	h.core.RouteBy(h.askPeer)
	return h, nil
}

// open adds a route that anybody may use, so it must show none of the application's data.
func (h *handler) open(pattern string, route http.Handler) { h.mux.Handle(pattern, route) }

// guarded adds a route behind the token and the middleware.
func (h *handler) guarded(pattern string, route http.Handler) { h.mux.Handle(pattern, h.guard(route)) }

// The limits of a request.
const (
	maxURLBytes  = 16 << 10
	maxBodyBytes = 256 << 10
)

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	r = r.WithContext(r.Context())
	if !strings.HasPrefix(r.URL.Path, "/") { // The prefix was stripped with its slash.
		rooted := *r.URL
		rooted.Path = "/" + rooted.Path
		rooted.RawPath = ""
		r.URL = &rooted
	}
	switch at := r.URL.Path; {
	case len(at)+len(r.URL.RawQuery) > maxURLBytes:
		refuse(w, http.StatusRequestURITooLong, "the URL is longer than %d bytes", maxURLBytes)
	case r.ContentLength > maxBodyBytes:
		refuse(w, http.StatusRequestEntityTooLarge, "the body is longer than %d bytes", maxBodyBytes)
	case at != path.Clean(at) && at != path.Clean(at)+"/" || at == "//":
		// The mux would redirect, to a path that lacks the prefix.
		refuse(w, http.StatusNotFound, "there is no such path")
	default:
		if r.Body != nil {
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		}
		h.mux.ServeHTTP(w, r)
	}
}

// probe gives no reason, since an error may quote a record.
func probe(check func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if check() != nil {
			http.Error(w, "unavailable", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
}
