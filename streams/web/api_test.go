package web_test

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
	"github.com/millrace/millrace/streams/web"
)

const apiToken = "the-token-of-these-tests"

type seat struct {
	Row  int    `json:"row"`
	Name string `json:"name"`
}

func apiTopology(t *testing.T, in string) *streams.Topology {
	b := streams.NewBuilder()
	b.Use(serde.JSON[seat]())
	records := b.Stream(streams.NewTopic(in, serde.String(), serde.String()))
	records.ToTable("table")
	records.ToTable("hidden")
	records.ToTable("versions", streams.Versioned(1000*time.Hour))
	records.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("hourly", streams.WindowRetention(1000*time.Hour))
	records.MapValues(func(string) float64 { return math.NaN() }).
		SelectKey(func(key string, _ float64) seat { return seat{len(key), key} }).ToTable("seats")
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// apiServer is an instance whose handler is under a prefix, and can be swapped for another.
type apiServer struct {
	t       *testing.T
	app     *streams.App
	url     string
	handler atomic.Pointer[http.Handler]
}

// newAPIServer does not run the application.
func newAPIServer(t *testing.T, id string, topology *streams.Topology, brokers []string, options ...web.Option) *apiServer {
	app, err := streams.New(id, topology, streams.Brokers(brokers...), streams.StateDir(t.TempDir()),
		streams.MemoryBudget(32<<20), streams.CommitInterval(20*time.Millisecond))
	apptest.Must(t, err)
	s := &apiServer{t: t, app: app}
	server := httptest.NewServer(http.StripPrefix("/under/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*s.handler.Load()).ServeHTTP(w, r)
	})))
	t.Cleanup(server.Close)
	s.url = server.URL + "/under"
	handler, err := web.New(app, append(options, web.Advertise(s.url+"/"), web.Stores("table", "versions", "hourly", "seats"))...)
	apptest.Must(t, err)
	s.handler.Store(&handler)
	return s
}

func idleAPIServer(t *testing.T, options ...web.Option) *apiServer {
	return newAPIServer(t, "idle", apiTopology(t, "in"), kafkatest.Fake(t).ListenAddrs(), options...)
}

func (s *apiServer) run() *apiServer {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.app.Run(ctx) }()
	s.t.Cleanup(func() {
		cancel()
		apptest.Must(s.t, <-done)
	})
	return s
}

func (s *apiServer) send(method, path, authorization string, body io.Reader) (int, string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, body)
	apptest.Must(s.t, err)
	request.Header.Set("Authorization", authorization)
	response, err := http.DefaultTransport.RoundTrip(request)
	apptest.Must(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	apptest.Must(s.t, err)
	return response.StatusCode, strings.TrimSpace(string(data))
}

func (s *apiServer) get(path string) (int, string) {
	s.t.Helper()
	return s.send(http.MethodGet, path, "Bearer "+apiToken, nil)
}

// await waits until a path gives a body, and allows no failure but the retryable one.
func (s *apiServer) await(path, want string) {
	s.t.Helper()
	var last string
	defer func() {
		if s.t.Failed() {
			s.t.Logf("%s last gave %s", path, last)
		}
	}()
	kafkatest.Eventually(s.t, want, func() bool {
		var status int
		status, last = s.get(path)
		if status != http.StatusOK && (status != http.StatusServiceUnavailable || !strings.Contains(last, `"retryable":true`)) {
			s.t.Fatalf("status %d", status)
		}
		return last == want
	})
}

// runningPair returns two instances that each have one partition of the input.
func runningPair(t *testing.T, options ...web.Option) (site *apptest.Site, a, b *apiServer) {
	site = apptest.NewSite(t, 2)
	topology := apiTopology(t, site.In)
	a, b = newAPIServer(t, site.ID, topology, site.Brokers, options...).
		run(), newAPIServer(t, site.ID, topology, site.Brokers, options...).run()
	awaitHalves(t, a, b)
	return site, a, b
}

func awaitHalves(t *testing.T, a, b *apiServer) {
	kafkatest.Eventually(t, "the tasks to be shared", func() bool {
		return a.app.Ready() == nil && b.app.Ready() == nil && len(a.app.Status().Tasks) == 2 && len(b.app.Status().Tasks) == 2 &&
			a.app.Status().Tasks[1].Running && b.app.Status().Tasks[1].Running && a.app.Status().Tasks[0].Running &&
			b.app.Status().Tasks[0].Running
	})
}

func TestEitherInstanceAnswersInJSON(t *testing.T) {
	site, a, b := runningPair(t, web.Token(apiToken))
	hour := time.Now().UTC().Truncate(time.Hour).Add(-5 * time.Hour)
	at := func(hours int) string { return hour.Add(time.Duration(hours) * time.Hour).Format(time.RFC3339) }
	record := func(key, value string, hours int) *kgo.Record {
		return &kgo.Record{Topic: site.In, Key: []byte(key), Value: []byte(value), Timestamp: hour.Add(time.Duration(hours) * time.Hour)}
	}
	kafkatest.Produce(t, site.Brokers, record("a", "old", 0), record("<b>/&", "markup", 0),
		record("", "", 0), record("ab", "x", 0), record("a", "new", 2))
	row := func(key, value string, hours int) string {
		return `{"key":` + key + `,"value":` + value + `,"time":"` + at(hours) + `"}`
	}
	rows := func(each ...string) string { return `{"entries":[` + strings.Join(each, ",") + `]}` }
	newest, markup := row(`"a"`, `"new"`, 2), row(`"\u003cb\u003e/\u0026"`, `"markup"`, 0)
	for _, s := range []*apiServer{a, b} {
		for path, want := range map[string]string{
			"table":                                 rows(row(`""`, `""`, 0), markup, newest, row(`"ab"`, `"x"`, 0)),
			"table?key=a":                           rows(newest),
			"table?key=":                            rows(row(`""`, `""`, 0)),
			"table?key=absent&everywhere=true":      rows(),
			"table?key=" + url.QueryEscape("<b>/&"): rows(markup),
			"table?prefix=a&order=descending":       rows(row(`"ab"`, `"x"`, 0), newest),
			"table?from=%3C&to=a&maxStaleness=5s":   rows(markup, newest),
			"versions?key=a&asOf=" + at(1):          rows(row(`"a"`, `"old"`, 0)),
			"versions?from=a&to=a":                  rows(newest),
			"hourly?key=a&first=" + at(1): rows(`{"key":"a","value":1,"time":"` + at(2) + `","start":"` +
				at(2) + `","end":"` + at(3) + `"}`),
			"seats?key=" + url.QueryEscape(`{"name":"ab","row":2}`): rows(row(`{"row":2,"name":"ab"}`, `"NaN"`, 0)),
		} {
			s.await("/v1/stores/"+path, want)
		}
	}

	var page struct {
		Next string `json:"next"`
	}
	_, body := a.get("/v1/stores/table?limit=2")
	apptest.Must(t, json.Unmarshal([]byte(body), &page))
	b.await("/v1/stores/table?limit=3&after="+page.Next, rows(newest, row(`"ab"`, `"x"`, 0)))

	status, body := a.get("/v1/instances")
	if status != http.StatusOK || !strings.Contains(body, `"address":"`+a.url+`","self":true`) ||
		!strings.Contains(body, `"address":"`+b.url+`","self":false`) {
		t.Errorf("the instances are %d %s", status, body)
	}
	status, _ = a.send(http.MethodGet, "/readyz", "", nil)
	apptest.Equal(t, status, http.StatusOK)

	// What one release sends another must stay readable.
	read := func(app string) string {
		_, answer := b.send(http.MethodPost, "/v1/stores/table/peer-read", "Bearer "+apiToken, strings.NewReader(
			`{"application":"`+app+`","kind":"key-value","partitions":2,"partition":`+fmt.Sprint(ownPartition(b, site.In))+
				`,"from":"eg==","last":9223372036854775807,"limit":5,"resume":{"at":"eg==","past":true},"staleMillis":1,"later":1}`))
		return answer
	}
	apptest.Equal(t, read(site.ID), `{"result":{"rows":[]}}`)
	if answer := read("another-application"); !strings.HasPrefix(answer, `{"unavailable":`) {
		t.Errorf("another application is answered with %s", answer)
	}
}

func ownPartition(s *apiServer, group string) int32 {
	for _, task := range s.app.Status().Tasks {
		if task.ID.Subtopology == group {
			return task.ID.Partition
		}
	}
	return -1
}

func TestOnlyAPeersOwnAnswerCountsAndNoRedirectIsFollowed(t *testing.T) {
	_, a, b := runningPair(t, web.Token(apiToken))
	a.await("/v1/stores/table", `{"entries":[]}`)
	var reached atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer elsewhere.Close()
	answering := func(status int, body string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) })
	}
	table, err := query.From(a.app).KeyValue[string, string]("table")
	apptest.Must(t, err)
	for _, c := range []struct {
		peer      http.Handler
		want      string
		retryable bool
	}{
		{http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect), "answered 307", false},
		{answering(http.StatusOK, "{}"), "is not the handler", false},
		{answering(http.StatusOK, "<html>"), "is not the handler", false},
		{answering(http.StatusUnauthorized, `{"error":"wrong token"}`), "wrong token", false},
		{answering(http.StatusBadGateway, "no backend"), "answered 502", true},
	} {
		b.handler.Store(&c.peer)
		_, _, err := table.Get(t.Context(), "k", query.Everywhere())
		apptest.WantError(t, err, c.want)
		apptest.Equal(t, []bool{query.IsRetryable(err), reached.Load(), strings.Contains(err.Error(), apiToken)},
			[]bool{c.retryable, false, false})
	}
}

type badge struct{}

func (badge) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Badge")
	return http.DefaultTransport.RoundTrip(r)
}

func wantBadge(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Badge" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestAMiddlewareGuardsRequestsBetweenInstancesToo(t *testing.T) {
	_, a, _ := runningPair(t, web.Middleware(wantBadge), web.Transport(badge{}))
	listed, _ := a.get("/v1/stores/table")
	read, _ := a.send(http.MethodPost, "/v1/stores/table/peer-read", "", strings.NewReader("{}"))
	apptest.Equal(t, []int{listed, read}, []int{http.StatusForbidden, http.StatusForbidden})
	kafkatest.Eventually(t, "a page from both instances", func() bool {
		status, _ := a.send(http.MethodGet, "/v1/stores/table", "Badge", nil)
		return status == http.StatusOK
	})
	hidden, err := query.From(a.app).KeyValue[string, string]("hidden")
	apptest.Must(t, err)
	kafkatest.Eventually(t, "the peer to refuse a store that was not named", func() bool {
		_, _, err = hidden.Get(t.Context(), "k", query.Everywhere())
		return !query.IsRetryable(err)
	})
	apptest.WantError(t, err, "web.Stores")
}

func TestInstancesAnswerEachOtherWhileTheTokenChanges(t *testing.T) {
	const next = "the-next-token-of-these-tests"
	site := apptest.NewSite(t, 2)
	topology := apiTopology(t, site.In)
	a := newAPIServer(t, site.ID, topology, site.Brokers, web.Token(apiToken, next)).run()
	b := newAPIServer(t, site.ID, topology, site.Brokers, web.Token(next, apiToken)).run()
	awaitHalves(t, a, b)
	a.await("/v1/stores/table", `{"entries":[]}`)
	b.await("/v1/stores/table", `{"entries":[]}`)
}

func TestAMiddlewareSeesTheStoreOfEveryRead(t *testing.T) {
	s := idleAPIServer(t, web.Middleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.PathValue("name") == "table" {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
	}))
	listed, _ := s.get("/v1/stores/table")
	read, _ := s.send(http.MethodPost, "/v1/stores/table/peer-read", "", strings.NewReader(`{"limit":1}`))
	smuggled, _ := s.send(http.MethodPost, "/v1/stores/absent/peer-read", "",
		strings.NewReader(`{"store":"table","Store":"table","limit":1}`))
	apptest.Equal(t, []int{listed, read, smuggled}, []int{http.StatusForbidden, http.StatusForbidden, http.StatusNotFound})
}
