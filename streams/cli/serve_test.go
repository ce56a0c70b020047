package cli_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/cli"
	"github.com/millrace/millrace/streams/web"
)

const webToken = "the-token-of-these-tests"

func TestRunServesOnLoopbackBehindTheToken(t *testing.T) {
	t.Setenv("MILLRACE_WEB_TOKEN", webToken+" next-"+webToken)
	t.Setenv("MILLRACE_EXPOSE", "counts")
	s := newShell(apptest.SiteOn(t, kafkatest.Brokers(t), 1))
	s.Send("a", "a")
	core, logs := observer.New(zap.InfoLevel)
	cmd := cli.Command(s.ID, s.topology(), cli.AppOptions(s.options...), cli.AppOptions(streams.Logger(zap.New(core))),
		cli.Serve(func(*streams.App) []web.Option {
			return []web.Option{web.Mount("/metrics", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, "up 1")
			}))}
		}))
	cmd.SetArgs([]string{"run", "--listen", ":0"})
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- cmd.ExecuteContext(ctx) }()
	defer func() {
		cancel()
		apptest.Must(t, <-done)
	}()
	kafkatest.Eventually(t, "the address", func() bool { return logs.FilterMessage("listening").Len() > 0 })
	address := logs.FilterMessage("listening").All()[0].ContextMap()["url"].(string)
	if !strings.HasPrefix(address, "http://127.0.0.1:") {
		t.Fatalf("it listens at %s", address)
	}
	get := func(path, token string) string {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+path, nil)
		apptest.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultTransport.RoundTrip(request)
		apptest.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		apptest.Must(t, err)
		return response.Status + " " + string(body)
	}
	kafkatest.Eventually(t, "the count", func() bool { return strings.Contains(get("v1/stores/counts?key=a", webToken), `"value":2`) })
	apptest.Equal(t, get("metrics", webToken), "200 OK up 1")
	apptest.Equal(t, get("metrics", "next-"+webToken), "200 OK up 1")
	apptest.Equal(t, get("metrics", "")[:3], "401")
	if instances := get("v1/instances", webToken); !strings.Contains(instances, strings.TrimSuffix(address, "/")) {
		t.Errorf("it does not advertise its address: %s", instances)
	}
}

func TestRunRefusesAServerThatIsHalfSetUp(t *testing.T) {
	s := newShell(apptest.NewSite(t, 1))
	good, short := filepath.Join(t.TempDir(), "good"), filepath.Join(t.TempDir(), "short")
	apptest.Must(t, os.WriteFile(good, []byte(webToken+"\n"), 0o600), os.WriteFile(short, nil, 0o600))
	for want, args := range map[string][]string{
		"has no token":      {"--listen", "0"},
		"at least 16":       {"--listen", "0", "--web-token-file", short},
		"give a port":       {"--listen", "localhost"},
		"give --listen":     {"--expose", "counts"},
		`no store "absent"`: {"--listen", "0", "--web-token-file", good, "--expose", "absent"},
	} {
		_, _, err := s.callUntil(t.Context(), append([]string{"run"}, args...)...)
		apptest.WantError(t, err, want)
	}
}
