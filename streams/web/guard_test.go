package web_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/web"
)

func TestDataRoutesWantTheToken(t *testing.T) {
	s := idleAPIServer(t, web.Token(apiToken), web.Mount("/extra", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "more")
	})))
	for _, route := range []string{
		"GET /v1/stores", "GET /v1/stores/table?key=k", "GET /v1/stores/absent", "GET /v1/instances",
		"POST /v1/stores/table/peer-read", "GET /extra", "GET /v1/stores?token=" + apiToken,
	} {
		method, path, _ := strings.Cut(route, " ")
		for _, header := range []string{"", "Bearer", apiToken, "Basic " + apiToken, "Bearer " + apiToken[1:], "Bearer " + apiToken + "x"} {
			if status, body := s.send(method, path, header, nil); status != http.StatusUnauthorized {
				t.Errorf("%s with %q gave %d %s", route, header, status, body)
			}
		}
	}
	_, extra := s.get("/extra")
	live, _ := s.send(http.MethodGet, "/healthz", "", nil)
	ready, _ := s.send(http.MethodGet, "/readyz", "", nil)
	apptest.Equal(t, []any{extra, live, ready}, []any{"more", http.StatusOK, http.StatusServiceUnavailable})
	_, stores := s.get("/v1/stores")
	if !strings.Contains(stores, `{"name":"hourly","kind":"window","keyType":"string","valueType":"int64","global":false}`) ||
		strings.Contains(stores, "hidden") {
		t.Errorf("the stores are %s", stores)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	s := idleAPIServer(t, web.Token(apiToken))
	for path, want := range map[string]int{
		"hidden": 404, "absent": 404, "table/../hidden": 404, "/table": 404,
		"table?limit=0": 400, "table?limit=1001": 400, "table?limit=many": 400, "table?limit=99999999999999999999": 400,
		"table?kye=a": 400, "table?key=a&key=b": 400, "table?key=a&prefix=b": 400, "table?from=a&prefix=b": 400, "table?key=%zz": 400,
		"table?first=0": 400, "table?order=up": 400, "table?maxStaleness=-1s": 400, "table?maxStaleness=5": 400,
		"table?everywhere=perhaps": 400,
		"versions?asOf=0":          400, "hourly?prefix=a": 400, "hourly?first=today": 400,
		"seats?key=null": 400, "seats?key=7": 400, "seats?key=%7B%22rwo%22:1%7D": 400,
		"table?key=" + strings.Repeat("k", 16<<10): 414,
		"table?limit=1000":                         503, // Sound, but the application is not running.
	} {
		if status, body := s.get("/v1/stores/" + path); status != want || !strings.Contains(body, `"error":`) {
			t.Errorf("%.40s gave %d %s; want %d", path, status, body, want)
		}
	}
	long := `{"key":"` + strings.Repeat("A", 256<<10) + `"}`
	for _, c := range []struct {
		store string
		body  io.Reader
		want  int
	}{
		{"table", strings.NewReader(long), 413},
		{"table", io.MultiReader(strings.NewReader(long)), 413}, // Of no declared length.
		{"table", strings.NewReader("{"), 400},
		{"table", strings.NewReader(`{"limit":1001}`), 400},
		{"hidden", strings.NewReader(`{"limit":1}`), 404},
	} {
		if status, body := s.send(http.MethodPost, "/v1/stores/"+c.store+"/peer-read", "Bearer "+apiToken, c.body); status != c.want {
			t.Errorf("a read gave %d %s; want %d", status, body, c.want)
		}
	}
	for _, method := range []string{http.MethodPut, http.MethodPost, http.MethodDelete} {
		status, _ := s.send(method, "/v1/stores/table?key=a", "Bearer "+apiToken, nil)
		apptest.Equal(t, status, http.StatusMethodNotAllowed)
	}
}

func TestRequestsPastTheLimitAreTurnedAwayAndProbesAreNot(t *testing.T) {
	var arrived, served sync.WaitGroup
	release := make(chan struct{})
	s := idleAPIServer(t, web.Token(apiToken), web.Mount("/slow", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		<-release
	})))
	for range 256 {
		arrived.Add(1)
		request := httptest.NewRequest(http.MethodGet, "/slow", nil)
		request.Header.Set("Authorization", "Bearer "+apiToken)
		served.Go(func() { (*s.handler.Load()).ServeHTTP(httptest.NewRecorder(), request) })
	}
	arrived.Wait()
	busy, _ := s.get("/v1/stores")
	live, _ := s.get("/healthz")
	close(release)
	served.Wait()
	later, _ := s.get("/v1/stores")
	apptest.Equal(t, []int{busy, live, later}, []int{503, 200, 200})
}

func TestMistakesInTheOptionsAreRefused(t *testing.T) {
	app, err := streams.New("app", apiTopology(t, "in"), streams.Brokers(kafkatest.Fake(t).ListenAddrs()...))
	apptest.Must(t, err)
	_, err = web.New(app)
	apptest.WantError(t, err, "nothing guards")
	for _, c := range []struct {
		option web.Option
		want   string
	}{
		{web.Token(""), "at least 16"}, {web.Token(apiToken, ""), "at least 16"}, {web.Token(apiToken + "\n"), "printable"},
		{web.Middleware(nil), "nil"}, {web.Transport(nil), "nil"},
		{web.Stores("absent"), `no store "absent"`}, {web.Mount("/healthz", http.NotFoundHandler()), "in use"},
		{web.Mount("/v1/x", http.NotFoundHandler()), "/v1/"},
		{web.Advertise("localhost:8080"), "http or https"}, {web.Advertise("http://user:word@localhost"), "no user"},
		{web.Advertise("http://localhost/?x"), "query"},
	} {
		_, err := web.New(app, web.Token(apiToken), c.option)
		apptest.WantError(t, err, c.want)
	}
}
