package subject

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/metrics"
)

// scrapeInterval is far shorter than the usual 15 s, so that a run of seconds meets several.
const scrapeInterval = time.Second

// scrape serves the application's metrics on loopback and reads them, until it is
// stopped. The reader's work is counted as the application's.
func scrape(app *streams.App) (stop func() error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(app))
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	ctx, cancel := context.WithCancel(context.Background())
	failed := make(chan error, 1)
	go func() {
		for tick := time.Tick(scrapeInterval); ; {
			if err := readMetrics(server); err != nil {
				failed <- err
				return
			}
			select {
			case <-tick:
			case <-ctx.Done():
				failed <- nil
				return
			}
		}
	}()
	return func() error {
		cancel()
		defer server.Close()
		return <-failed
	}
}

func readMetrics(server *httptest.Server) error {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, server.URL, nil)
	if err != nil {
		return err
	}
	response, err := server.Client().Do(request)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(response.Body)
	if !strings.Contains(string(text), "millrace_records_processed_total") {
		err = errors.Join(err, fmt.Errorf("a scrape gave %s, and not the metrics", response.Status))
	}
	return errors.Join(err, response.Body.Close())
}
