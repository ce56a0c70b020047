// Dashboard runs two instances of a shop's application on made-up sales, each with
// its dashboard, query routes and metrics, until it is interrupted.
//
//	dashboard [-brokers HOST:PORT]
//
// It prints the instances' addresses, which are on loopback. With no -brokers it
// starts an embedded broker, which keeps every record in memory.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/metrics"
	"github.com/millrace/millrace/streams/web"
)

const partitions = 4

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	brokers, err := parseBrokers(args)
	if err != nil {
		return err
	}
	box, err := startSandbox(ctx, brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	// Short names read better, where nobody else has topics.
	id, prefix := "shop", ""
	if brokers != "" {
		prefix = box.Name("")
		id = box.ID()
	}
	t := newTopics(prefix)
	topology, err := newTopology(t)
	if err != nil {
		return err
	}
	if err := box.CreateTopics(ctx, partitions, t.sales.Name(), t.discounts.Name(), t.revenue.Name(), t.dead); err != nil {
		return err
	}
	if err := sendCustomers(ctx, box, t); err != nil {
		return err
	}

	token, logger := rand.Text(), newLogger(progress, zap.ErrorLevel)
	jobs := []func(context.Context) error{func(ctx context.Context) error { return sendSales(ctx, box, t) }}
	for _, name := range []string{"east", "west"} {
		app, err := streams.New(id, topology, streams.Brokers(box.Brokers()), streams.Logger(logger),
			streams.InstanceID(name), streams.StateDir(filepath.Join(box.StateDir(), name)), streams.Standbys(1),
			streams.Workers(1), streams.MemoryBudget(64<<20))
		if err != nil {
			return err
		}
		address, stop, err := serve(app, token)
		if err != nil {
			return err
		}
		defer stop()
		fmt.Fprintf(out, "%s: %s/#token=%s\n", name, address, token)
		jobs = append(jobs, app.Run)
	}
	fmt.Fprintln(progress, "open either address in a browser; Ctrl-C stops both")
	return runAll(ctx, jobs)
}

// serve serves an instance's handler on a free port of loopback.
func serve(app *streams.App, token string) (address string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address = "http://" + listener.Addr().String()
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(app))
	handler, err := web.New(app, web.Token(token), web.Advertise(address),
		web.Stores("revenue", "sales-by-minute"), web.ShowHotKeys(), web.ShowDeadLetters(),
		web.Mount("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
	if err != nil {
		return "", nil, errors.Join(err, listener.Close())
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	return address, func() { _ = server.Close() }, nil
}

// runAll runs jobs until ctx or one of them ends.
func runAll(ctx context.Context, jobs []func(context.Context) error) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	results := make(chan error)
	for _, job := range jobs {
		go func() { results <- job(ctx) }()
	}
	for range jobs {
		err = errors.Join(err, <-results)
		stop()
	}
	return err
}
