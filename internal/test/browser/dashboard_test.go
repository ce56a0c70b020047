package browser_test

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// huge is past the whole numbers that JavaScript can hold.
const huge = 1<<53 + 1

type note struct {
	Text   string `json:"text"`
	Amount int64  `json:"amount"`
}

// notes keeps each key's last value, and dead-letters the values that start with "bad".
func notes(s *apptest.Site) *streams.Topology {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(s.Topic("dead", 1))))
	b.Use(serde.JSON[note]())
	b.Stream(streams.NewTopic(s.In, serde.String(), serde.String())).
		MapValues(func(text string) note {
			if strings.HasPrefix(text, "bad") {
				panic("cannot take " + text)
			}
			return note{Text: text, Amount: huge}
		}).
		ToTable("notes")
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

// keepSending sends the markup and a quieter key until the test ends.
func keepSending(s *apptest.Site) {
	client, ticker := kafkatest.Client(s.T, s.Brokers), time.NewTicker(50*time.Millisecond)
	var sending sync.WaitGroup
	s.T.Cleanup(sending.Wait)
	sending.Go(func() {
		defer ticker.Stop()
		for ; s.T.Context().Err() == nil; <-ticker.C {
			for _, key := range append(apptest.Times(9, markup), "quiet") {
				client.Produce(context.Background(), kafkatest.Record(s.In, key, key), nil)
			}
		}
	})
}

func TestDashboardShowsAGroupAndKeepsMarkupAsText(t *testing.T) {
	page := browser.Start(t)
	s := apptest.NewSite(t, 4)
	topology := notes(s)
	s.Send("bad", "bad"+markup, "a", "b", "c", "d", "e", "f", "g", "h")
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: s.In, Value: []byte("no key")})
	keepSending(s)
	first := serve(s, topology, []string{"notes"}, "first")

	page.Open(first.URL + prefix) // With no slash.
	page.Await("#login", "needs its token")
	page.Enter("#token", "not-the-token-at-all")
	page.Await("#login", "refused")
	page.Screenshot("login")
	apptest.Equal(t, page.Texts("main"), nil)
	page.Enter("#token", token)
	page.Await("header", s.ID, "Running")
	page.Await("#tile-tasks", "4 of 4", "on 1 instance")
	page.Await("#tile-dead", "Dead-lettered 2 1 more dropped")
	page.Await("#dropped tbody tr", "process error dead-lettered 2", "notes table null key dropped 1")
	page.Await("#topology .step", s.In, "map-values", "notes", "2 dead-lettered", "1 dropped")
	page.Await("#topology .lane", "4 tasks")
	page.Click("#letters-read")
	page.Await("#letters tbody", "“bad”", "“bad"+markup+"”", "cannot take bad"+markup,
		"From "+s.In+", partition", "Now in "+s.ID+".dead")
	apptest.Equal(t, len(page.Texts("#letters tbody tr")), 2)

	// The second instance's restores wait in its hook.
	restoring, finish := context.WithCancel(t.Context())
	defer finish()
	second := serve(s, topology, []string{"notes"}, "second",
		streams.OnRestore(func(streams.StoreProgress) { <-restoring.Done() }))
	page.Await("#restores tbody tr", "notes", "second", "0%")
	page.Screenshot("restoring")
	finish()
	page.Await("#instances tbody tr", "(this one) running 2 2", second.URL+prefix+" running 2 2")
	page.Await("#tasks tbody", s.In+"_0", s.In+"_3", "first", "second")
	kafkatest.Eventually(t, "the restores to go, and the skew and the rates to show", func() bool {
		return len(page.Texts("#restores")) == 0 && len(page.Texts("#partitions .pill.warn")) == 1 &&
			page.Eval[int](`document.querySelectorAll('#topology .flowing').length`) > 0
	})
	page.Await("#stores tbody", "notes")
	kafkatest.Eventually(t, "the store to have a size", func() bool { return page.Texts("#stores td")[1] != "0 B" })

	page.Await("#keys tbody tr:first-child", markup)
	page.Await("#keys tbody tr:last-child", "quiet")
	page.Click("#keys button")
	page.Click("#lookup button")
	page.Await("#lookup-result", markup, `"amount": 9007199254740993`, strings.ReplaceAll(markup, `"`, `\"`))
	page.Screenshot("markup")
	wantInert(t, page)
	for _, key := range []string{"a", "b", "c", "d"} { // Some are the other instance's.
		page.Enter("#lookup-key", key)
		page.Await("#lookup-result", `"text": "`+key+`"`)
	}
	for _, key := range []string{"", "a ", markup + "?"} {
		page.Enter("#lookup-key", key)
		page.Await("#lookup-result", "notes has no row for “"+key+"”")
	}
	wantInert(t, page)

	var backgrounds []string
	for _, scheme := range []string{"dark", "light"} {
		page.Prefer(scheme)
		backgrounds = append(backgrounds, page.Eval[string](`getComputedStyle(document.body).backgroundColor`))
	}
	apptest.Equal(t, len(slices.Compact(backgrounds)), 2)

	second.Close()
	page.Await("#notices", "leave out second")
	page.Await("#health", "No report from second")
	page.Screenshot("unreachable")
	first.Close()
	page.Await("#health", "No connection")
}

func TestALookUpFindsAWindowManyPagesBackAndAHotKeyOfBytes(t *testing.T) {
	page := browser.Start(t)
	s := apptest.NewSite(t, 1)
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic(s.In, serde.Bytes(), serde.String())).
		GroupByKey().WindowedBy(streams.TumblingWindows(time.Minute)).Count("minutes", streams.WindowRetention(100*time.Hour))
	topology, err := b.Build()
	apptest.Must(t, err)
	// A page of a key's windows ends after 1,600 starts.
	const minutes = 2000
	began := time.Now().Add(-(minutes + 1) * time.Minute)
	records := []*kgo.Record{{Topic: s.In, Key: []byte("old"), Value: []byte{}, Timestamp: began}}
	for i := range minutes {
		records = append(records, &kgo.Record{
			Topic:     s.In,
			Key:       []byte("other"),
			Value:     []byte{},
			Timestamp: began.Add(time.Duration(i+1) * time.Minute),
		})
	}
	kafkatest.Produce(t, s.Brokers, records...)
	keepSending(s)

	page.Open(serve(s, topology, []string{"minutes"}, "only").URL + prefix)
	page.Await("#login", "needs its token")
	page.Enter("#token", token)
	page.Await("#keys tbody tr:first-child", markup)
	page.Click("#keys button")
	page.Click("#lookup button")
	page.Await("#lookup-result tbody", base64.StdEncoding.EncodeToString([]byte(markup)))
	old := base64.StdEncoding.EncodeToString([]byte("old"))
	page.Enter("#lookup-key", old)
	page.Await("#lookup-result tbody", old)
}
