package testutil

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/codec/avro"
	"github.com/millrace/millrace/internal/codec/fakereg"
	"github.com/millrace/millrace/serde/registry"
)

// Registry is a schema registry in memory, served on loopback. It has what the
// serdes use: registering, looking up and fetching schemas, with references,
// contexts, GUIDs and rules.
//
// It holds Avro subjects to BACKWARD compatibility, a real registry's default.
// It stores Protobuf and JSON schemas unchecked. Like a real one, it takes .proto
// text and a descriptor for one schema only if they spell everything alike.
type Registry struct {
	url    string
	server *http.Server
	served sync.WaitGroup
	client *registry.Client

	mu       sync.Mutex
	store    fakereg.Store
	failures int
	requests int
}

// NewRegistry starts a registry that stops when the test ends.
func NewRegistry(t TB) *Registry {
	t.Helper()
	r, err := StartRegistry()
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(r.Close)
	return r
}

// StartRegistry starts a registry outside a test. The caller must Close it.
func StartRegistry() (*Registry, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("start the fake schema registry: %w", err)
	}
	r := &Registry{url: "http://" + listener.Addr().String()}
	r.client, err = registry.New(r.url)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	routes := http.NewServeMux()
	routes.Handle("GET /schemas/ids/{id}", r.handler(r.getByID))
	routes.Handle("GET /schemas/guids/{guid}", r.handler(r.getByGUID))
	routes.Handle("GET /subjects/{subject}/versions", r.handler(r.getVersions))
	routes.Handle("GET /subjects/{subject}/versions/{version}", r.handler(r.getVersion))
	routes.Handle("POST /subjects/{subject}", r.handler(withSchema(r.store.LookUp)))
	routes.Handle("POST /subjects/{subject}/versions", r.handler(withSchema(r.store.Register)))
	r.server = &http.Server{Handler: http.MaxBytesHandler(routes, 4*avro.MaxSchemaSize), ReadTimeout: time.Minute}
	r.served.Go(func() { _ = r.server.Serve(listener) })
	return r, nil
}

// Close stops the registry.
func (r *Registry) Close() {
	_ = r.server.Close()
	r.served.Wait()
}

// URL returns the registry's address.
func (r *Registry) URL() string { return r.url }

// Client returns a client for the registry, the same one each time.
func (r *Registry) Client() *registry.Client { return r.client }

// RegisterAvro registers an Avro schema as another team would, and returns its id.
func (r *Registry) RegisterAvro(subject, schema string) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	version, err := r.store.Register(subject, fakereg.Schema{Text: schema})
	return version.ID, err
}

// Subjects returns the registered subjects in order.
func (r *Registry) Subjects() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.store.Subjects()
}

// FailNext answers the next n requests with 503 Service Unavailable. Zero ends
// an outage.
func (r *Registry) FailNext(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = n
}

// Requests returns how many requests have arrived, failed ones included.
func (r *Registry) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

func (r *Registry) handler(answer func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		body, err := r.serve(answer, request)
		w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
		if failure, ok := errors.AsType[*fakereg.Error](err); ok {
			w.WriteHeader(failure.Code / 100)
			body = failure
		}
		_ = json.NewEncoder(w).Encode(body) // The client may have gone.
	}
}

func (r *Registry) serve(answer func(*http.Request) (any, error), request *http.Request) (any, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	if r.failures > 0 {
		r.failures--
		return nil, &fakereg.Error{Code: 50301, Message: "Service unavailable"}
	}
	return answer(request)
}

func withSchema(answer func(string, fakereg.Schema) (fakereg.Version, error)) func(*http.Request) (any, error) {
	return func(request *http.Request) (any, error) {
		var schema fakereg.Schema
		if err := json.NewDecoder(request.Body).Decode(&schema); err != nil {
			return nil, &fakereg.Error{Code: 42201, Message: "Invalid request: " + err.Error()}
		}
		return answer(request.PathValue("subject"), schema)
	}
}

func (r *Registry) getByID(request *http.Request) (any, error) {
	id, _ := strconv.Atoi(request.PathValue("id"))
	return r.store.ByID(id, request.URL.Query().Get("subject"))
}

func (r *Registry) getByGUID(request *http.Request) (any, error) {
	return r.store.ByGUID(request.PathValue("guid"))
}

func (r *Registry) getVersions(request *http.Request) (any, error) {
	latest, err := r.store.Version(request.PathValue("subject"), fakereg.Latest)
	var versions []int
	for i := range latest.Version {
		versions = append(versions, i+1)
	}
	return versions, err
}

func (r *Registry) getVersion(request *http.Request) (any, error) {
	version, _ := strconv.Atoi(request.PathValue("version"))
	if request.PathValue("version") == "latest" {
		version = fakereg.Latest
	}
	return r.store.Version(request.PathValue("subject"), version)
}
