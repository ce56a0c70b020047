package query_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
	"github.com/millrace/millrace/streams/web"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func textTopic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func keyNames(count int) (keys []string) {
	for i := range count {
		keys = append(keys, fmt.Sprintf("k%02d", i))
	}
	return keys
}

// allPages follows a query to its end.
func allPages[K, V any](limit int, ask func(...query.Option) (query.Page[K, V], error)) (all []state.Entry[K, V], err error) {
	for next := ""; ; {
		page, err := ask(query.Limit(limit), query.After(next))
		if err != nil {
			return nil, err
		}
		if len(page.Entries) > limit {
			return nil, fmt.Errorf("a page has %d entries, and the limit is %d", len(page.Entries), limit)
		}
		all = append(all, page.Entries...)
		next = page.Next
		if next == "" {
			return all, nil
		}
	}
}

// node is an instance with its handler, under a prefix on loopback.
type node struct {
	*streams.App
	name   string
	tap    *kafkatest.Tap
	server *httptest.Server
	stop   func()
	// requests counts those that the server has had.
	requests atomic.Int64
}

const token = "a-token-for-the-tests"

func startNode(
	t testing.TB, brokers []string, id, name string, topology *streams.Topology, stores []string, options ...streams.Option,
) *node {
	t.Helper()
	n := &node{name: name, tap: &kafkatest.Tap{}}
	n.App = must(streams.New(id, topology, append([]streams.Option{
		streams.Brokers(brokers...), streams.StateDir(t.TempDir()), streams.MemoryBudget(32 << 20), streams.Workers(2),
		streams.CommitInterval(20 * time.Millisecond), streams.SessionTimeout(kafkatest.ShortSession),
		streams.ShutdownTimeout(3 * time.Second),
		streams.ClientOptions(n.tap.Option()),
	}, options...)...))
	mux := http.NewServeMux()
	n.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.requests.Add(1)
		mux.ServeHTTP(w, r)
	}))
	if stores != nil {
		mux.Handle("/app/",
			http.StripPrefix("/app", must(web.New(n.App, web.Token(token), web.Stores(stores...), web.Advertise(n.server.URL+"/app")))))
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- n.Run(ctx) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Logf("instance %s ended with: %v", name, err)
		}
		n.tap.Release()
		n.server.Close()
	})
	t.Cleanup(n.stop)
	return n
}

// kill ends the node with no further word to Kafka or to its peers.
func (n *node) kill() {
	n.tap.On(kafkatest.Cut)
	n.server.CloseClientConnections()
	n.server.Close()
	n.stop()
}

// partitions lists the node's tasks in a role; for Active, those that are running.
func (n *node) partitions(role streams.Role) (found []int32) {
	for _, task := range n.Status().Tasks {
		if task.Role == role && (role != streams.Active || task.Running) {
			found = append(found, task.ID.Partition)
		}
	}
	return found
}

func (n *node) counts() *query.KeyValue[string, int64] {
	return must(query.From(n.App).KeyValue[string, int64]("counts"))
}

func awaitShares(t testing.TB, each int, nodes ...*node) {
	t.Helper()
	kafkatest.Eventually(t, fmt.Sprint(each, " running tasks on each instance"), func() bool {
		for _, n := range nodes {
			if n.Ready() != nil || len(n.partitions(streams.Active)) != each {
				return false
			}
		}
		return true
	})
}

// retried waits until a query passes, and allows it no error but the retryable one.
func retried[T any](t testing.TB, what string, ask func() (T, error)) (answer T) {
	t.Helper()
	kafkatest.Eventually(t, what, func() bool {
		var err error
		answer, err = ask()
		if !query.IsRetryable(err) {
			apptest.Must(t, err)
		}
		return err == nil
	})
	return answer
}

// awaitCount waits until a node gives a key's count.
func awaitCount(t testing.TB, n *node, key string, want int64, options ...query.Option) {
	t.Helper()
	kafkatest.Eventually(t, fmt.Sprintf("instance %s to give %s=%d", n.name, key, want), func() bool {
		got, _, err := n.counts().Get(t.Context(), key, options...)
		if err != nil && !query.IsRetryable(err) || got > want {
			t.Fatalf("instance %s gives %s=%d, %v; want %d", n.name, key, got, err, want)
		}
		return got == want && err == nil
	})
}
