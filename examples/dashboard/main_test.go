package main

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/testutil"
)

func TestRevenueIsAfterDiscounts(t *testing.T) {
	topics := newTopics("")
	topology, err := newTopology(topics)
	apptest.Must(t, err)
	d := testutil.NewDriver(t, topology)
	d.Pipe(topics.discounts, "regular", 10)
	d.Pipe(topics.sales, "regular", sale{Product: "rye", Cents: 200})
	d.Pipe(topics.sales, "stranger", sale{Product: "rye", Cents: 1000})
	d.Pipe(topics.sales, "regular", sale{Product: "rye", Cents: 100})
	revenue := d.Read(topics.revenue)
	apptest.Equal(t, revenue[len(revenue)-1].Value, 270)
}

func TestPrintedAddressOpensTheDashboard(t *testing.T) {
	page := browser.Start(t)
	ctx, stop := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	done := make(chan error)
	go func() {
		err := run(ctx, nil, out, io.Discard)
		out.CloseWithError(err)
		done <- err
	}()
	defer func() {
		stop()
		apptest.Must(t, <-done)
	}()
	lines := bufio.NewReader(printed)
	line, err := lines.ReadString('\n')
	apptest.Must(t, err)
	go func() { _, _ = io.Copy(io.Discard, lines) }()

	page.Open(strings.Fields(line)[1])
	page.Await("#instances tbody tr", "east", "west", "running 4 4")
	page.Await("#tile-tasks", "8 of 8")
	page.Await("#keys", "flour", markup)
	page.Await("#dropped", "dead-lettered")
	page.Await("#stores tbody", "KiB")
	apptest.Equal(t, page.Eval[string]("location.hash"), "")

	page.Eval[string](`document.querySelector('#lookup-store').value = 'sales-by-minute'`)
	page.Enter("#lookup-key", markup)
	page.Await("#lookup-result", "Window", markup)
	for _, scheme := range []string{"dark", "light"} {
		page.Prefer(scheme)
		page.Screenshot("shop-" + scheme)
	}
	page.Resize(400, 800)
	page.Screenshot("shop-narrow")
	apptest.Equal(t, page.Eval[bool]("document.documentElement.scrollWidth <= 400"), true)
}
