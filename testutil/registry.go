package testutil

import (
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/internal/codec/avro"
	"github.com/millrace/millrace/serde/registry"
)

// Registry is a schema registry in memory, served on loopback. It has what the
// serdes use: registering, looking up and fetching schemas, with references.
//
// It holds Avro subjects to BACKWARD compatibility, a real registry's default.
// It stores Protobuf and JSON schemas unchecked.
type Registry struct {
	url    string
	server *http.Server
	served sync.WaitGroup
	client *registry.Client

	mu sync.Mutex
	// schemas holds the schema with id n at index n-1, and subjects the id of
	// version n at index n-1.
	schemas  []sr.Schema
	subjects map[string][]int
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
	r := &Registry{url: "http://" + listener.Addr().String(), subjects: map[string][]int{}}
	r.client, err = registry.New(r.url)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	routes := http.NewServeMux()
	routes.Handle("GET /schemas/ids/{id}", r.handler(r.getByID))
	routes.Handle("GET /subjects/{subject}/versions", r.handler(r.getVersions))
	routes.Handle("GET /subjects/{subject}/versions/{version}", r.handler(r.getVersion))
	routes.Handle("POST /subjects/{subject}", r.handler(withSchema(r.lookUp)))
	routes.Handle("POST /subjects/{subject}/versions", r.handler(withSchema(r.register)))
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
	version, err := r.register(subject, sr.Schema{Schema: schema})
	return version.ID, err
}

// Subjects returns the registered subjects in order.
func (r *Registry) Subjects() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.subjects))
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

// registryError is an answer in the registry's form. A code of five digits
// starts with its HTTP status.
type registryError struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (e *registryError) Error() string { return e.Message }

func (r *Registry) handler(answer func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		body, err := r.serve(answer, request)
		w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
		if failure, ok := errors.AsType[*registryError](err); ok {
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
		return nil, &registryError{50301, "Service unavailable"}
	}
	return answer(request)
}

func withSchema(answer func(string, sr.Schema) (sr.SubjectSchema, error)) func(*http.Request) (any, error) {
	return func(request *http.Request) (any, error) {
		var schema sr.Schema
		if err := json.NewDecoder(request.Body).Decode(&schema); err != nil {
			return nil, &registryError{42201, "Invalid request: " + err.Error()}
		}
		return answer(request.PathValue("subject"), schema)
	}
}

func (r *Registry) getByID(request *http.Request) (any, error) {
	id, _ := strconv.Atoi(request.PathValue("id"))
	if id < 1 || id > len(r.schemas) {
		return nil, &registryError{40403, "Schema not found"}
	}
	return r.schemas[id-1], nil
}

func (r *Registry) getVersions(request *http.Request) (any, error) {
	subject := request.PathValue("subject")
	var versions []int
	for i := range r.subjects[subject] {
		versions = append(versions, i+1)
	}
	_, err := r.version(subject, 1)
	return versions, err
}

func (r *Registry) getVersion(request *http.Request) (any, error) {
	subject := request.PathValue("subject")
	version, _ := strconv.Atoi(request.PathValue("version"))
	if request.PathValue("version") == "latest" {
		version = len(r.subjects[subject])
	}
	return r.version(subject, version)
}

func (r *Registry) version(subject string, version int) (sr.SubjectSchema, error) {
	ids := r.subjects[subject]
	switch {
	case len(ids) == 0:
		return sr.SubjectSchema{}, &registryError{40401, fmt.Sprintf("Subject %q not found", subject)}
	case version < 1 || version > len(ids):
		return sr.SubjectSchema{}, &registryError{40402, fmt.Sprintf("Version %d not found", version)}
	}
	id := ids[version-1]
	return sr.SubjectSchema{Subject: subject, Version: version, ID: id, Schema: r.schemas[id-1]}, nil
}

// idOf returns a schema's id under any subject, or zero. Layout and the order of
// members make no difference; defaults and documentation do.
func (r *Registry) idOf(schema sr.Schema) int {
	text := normalJSON(schema.Schema)
	return 1 + slices.IndexFunc(r.schemas, func(known sr.Schema) bool {
		return known.Type == schema.Type && slices.Equal(known.References, schema.References) && normalJSON(known.Schema) == text
	})
}

func normalJSON(text string) string {
	value := jsontext.Value(text)
	if value.Format(jsontext.ReorderRawObjects(true)) != nil {
		return text
	}
	return string(value)
}

func (r *Registry) lookUp(subject string, schema sr.Schema) (sr.SubjectSchema, error) {
	ids := r.subjects[subject]
	i := slices.Index(ids, r.idOf(schema))
	if i < 0 && len(ids) > 0 {
		return sr.SubjectSchema{}, &registryError{40403, "Schema not found"}
	}
	return r.version(subject, i+1)
}

func (r *Registry) register(subject string, schema sr.Schema) (sr.SubjectSchema, error) {
	if known, err := r.lookUp(subject, schema); err == nil {
		return known, nil
	}
	parsed, err := r.parse(schema)
	if err != nil {
		return sr.SubjectSchema{}, &registryError{42201, "Invalid schema: " + err.Error()}
	}
	if latest, err := r.version(subject, len(r.subjects[subject])); err == nil {
		if err := r.checkBackward(schema.Type, parsed, latest.Schema); err != nil {
			return sr.SubjectSchema{}, &registryError{
				40901, fmt.Sprintf("The schema is incompatible with version %d: %v", latest.Version, err),
			}
		}
	}
	if r.idOf(schema) == 0 {
		r.schemas = append(r.schemas, schema)
	}
	r.subjects[subject] = append(r.subjects[subject], r.idOf(schema))
	return r.lookUp(subject, schema)
}

func (r *Registry) checkBackward(kind sr.SchemaType, next *avro.Schema, latest sr.Schema) error {
	if kind != latest.Type {
		return fmt.Errorf("it is %s, not %s", kind, latest.Type)
	}
	previous, err := r.parse(latest)
	if err != nil || previous == nil {
		return err
	}
	return avro.CanRead(next, previous)
}

// parse checks that the references exist, and returns nil unless schema is Avro.
func (r *Registry) parse(schema sr.Schema) (*avro.Schema, error) {
	texts, err := r.appendTexts(nil, schema)
	if err != nil || schema.Type != sr.TypeAvro {
		return nil, err
	}
	return avro.Parse(texts...)
}

func (r *Registry) appendTexts(texts []string, schema sr.Schema) ([]string, error) {
	if slices.Contains(texts, schema.Schema) {
		return texts, nil
	}
	for _, reference := range schema.References {
		found, err := r.version(reference.Subject, reference.Version)
		if err == nil {
			texts, err = r.appendTexts(texts, found.Schema)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(texts, schema.Schema), nil
}
