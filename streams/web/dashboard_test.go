package web_test

import (
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/web"
)

const dashboardToken = "the-dashboard's-token"

func dashboardTopology(t *testing.T, in string) *streams.Topology {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic(in, serde.Int64(), serde.String())).ForEach(func(int64, string) {})
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

func dashboardOf(t *testing.T, app *streams.App, options ...web.Option) func(path, token string) *httptest.ResponseRecorder {
	handler, err := web.New(app, append(options, web.Token(dashboardToken))...)
	apptest.Must(t, err)
	return func(path, token string) *httptest.ResponseRecorder {
		request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		handler.ServeHTTP(response, request)
		return response
	}
}

func TestDashboardFilesAreOpenAndItsDataIsGuarded(t *testing.T) {
	app, err := streams.New("private-name", dashboardTopology(t, "in"), streams.Brokers("localhost:9092"))
	apptest.Must(t, err)
	get := dashboardOf(t, app)
	files, err := os.ReadDir("assets")
	apptest.Must(t, err)
	paths := []string{"/"}
	for _, file := range files {
		paths = append(paths, "/assets/"+file.Name())
	}
	for _, path := range paths {
		response := get(path, "")
		body := strings.ReplaceAll(response.Body.String(), "http://www.w3.org/2000/svg", "")
		if response.Code != http.StatusOK || strings.HasPrefix(response.Header().Get("Content-Type"), ";") ||
			!strings.Contains(response.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s is answered with %d and %v", path, response.Code, response.Header())
		}
		if found := regexp.MustCompile(`https?://|private-name`).FindString(body); found != "" {
			t.Errorf("%s has %q", path, found)
		}
	}
	apptest.Equal(t, get("/assets/missing.js", "").Code, http.StatusNotFound)
	for _, path := range []string{"/v1/dashboard/group", "/v1/dashboard/instance"} {
		apptest.Equal(t, get(path, "").Code, http.StatusUnauthorized)
		apptest.Equal(t, get(path, dashboardToken+"x").Code, http.StatusUnauthorized)
	}
	const letters = "/v1/dashboard/dead-letters"
	apptest.Equal(t, get(letters, dashboardToken).Code, http.StatusNotFound)
	apptest.Equal(t, dashboardOf(t, app, web.ShowDeadLetters())(letters, "").Code, http.StatusUnauthorized)
	// Before Run there is no group, and the instance shows itself.
	body := get("/v1/dashboard/group", dashboardToken).Body.String()
	if !strings.Contains(body, `"state":"created"`) || !strings.Contains(body, `"problem":`) {
		t.Errorf("the overview is %s", body)
	}
}

func TestDashboardShowsDecodedHotKeysOnlyWhenToldTo(t *testing.T) {
	s := apptest.NewSite(t, 1)
	app, err := streams.New(s.ID, dashboardTopology(t, s.In), streams.Brokers(s.Brokers...), streams.StateDir(t.TempDir()))
	apptest.Must(t, err)
	plain, shown := dashboardOf(t, app), dashboardOf(t, app, web.ShowHotKeys())
	done := make(chan error)
	go func() { done <- app.Run(t.Context()) }()
	t.Cleanup(func() { apptest.Must(t, <-done) })

	const account = "7700770077007700"
	client := kafkatest.Client(t, s.Brokers)
	kafkatest.Eventually(t, "the key to be hot", func() bool {
		apptest.Must(t, client.ProduceSync(t.Context(), &kgo.Record{
			Topic: s.In, Key: binary.BigEndian.AppendUint64(nil, 7700770077007700), Value: []byte{},
		}).FirstErr())
		return strings.Contains(shown("/v1/dashboard/group", dashboardToken).Body.String(), `"key":"`+account+`"`)
	})
	if body := plain("/v1/dashboard/group", dashboardToken).Body.String(); strings.Contains(body, account) ||
		!strings.Contains(body, `"role":"active"`) {
		t.Errorf("without ShowHotKeys, the overview is %s", body)
	}
	hot := app.HotKeys()[0]
	apptest.Equal(t, hot, streams.HotKey{
		Task:      streams.TaskID{Subtopology: s.In},
		Topic:     s.In,
		Key:       account,
		Share:     1,
		PerSecond: hot.PerSecond,
	})
}
