package browser_test

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/web"
)

// tangle has a cycle between sub-topologies, branches that meet again, and a global table.
func tangle(t *testing.T) *streams.Topology {
	topic := func(name string) streams.Topic[string, string] {
		return streams.NewTopic(name, serde.String(), serde.String())
	}
	byValue := func(_, value string) (string, bool) { return value, true }
	concat := func(a, b string) string { return a + b }
	b := streams.NewBuilder()
	b.Table("orders", topic("orders")).JoinForeign("buyer", b.Table("customers", topic("customers")), byValue, concat).
		ToStream().To(topic("enriched"))
	branches := b.Stream(topic("clicks")).Branch(strings.HasPrefix, strings.HasSuffix)
	branches[0].MapValues(strings.ToUpper).Merge(branches[1]).
		Join("pairs", b.Stream(topic("views")), streams.JoinWithin(time.Second), concat).
		JoinGlobal(b.GlobalTable("places", topic("places")), byValue, concat).To(topic("out"))
	branches[2].To(topic("rest"))
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// crossed lists the steps that cover another, or part of a link.
const crossed = `(() => {
	const boxes = [...document.querySelectorAll('.step')];
	const points = boxes.map(box => ({ x: box.offsetLeft + 9, y: box.offsetTop + 9, box }));
	for (const link of document.querySelectorAll('.link')) {
		for (let at = 0; at < link.getTotalLength(); at += 20) points.push(link.getPointAtLength(at));
	}
	const inside = (at, start, size) => at > start + 1 && at < start + size - 1;
	const covers = (b, p) => p.box !== b && inside(p.x, b.offsetLeft, b.offsetWidth) && inside(p.y, b.offsetTop, b.offsetHeight);
	return boxes.filter(b => points.some(p => covers(b, p))).map(b => b.title);
})()`

func TestNoLinkRunsBehindAStep(t *testing.T) {
	t.Parallel()
	page := browser.Start(t)
	app, err := streams.New("tangle", tangle(t), streams.Brokers("localhost:9092"))
	apptest.Must(t, err)
	handler, err := web.New(app, web.Token(token))
	apptest.Must(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()

	page.Open(server.URL + "/#token=" + token)
	page.Await("#topology", "pairs", "global table")
	page.Await("#keys", "web.ShowHotKeys")
	page.Await("#lookup-result", "web.Stores")
	page.Screenshot("tangle")
	apptest.Equal(t, len(page.Texts(".step")), len(app.Status().Steps))
	apptest.Equal(t, page.Eval[[]string](crossed), nil)
}
