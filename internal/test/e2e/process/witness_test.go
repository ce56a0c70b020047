package process

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

// witness asks processes for tallies, and holds each answer to docs/guide/queries.md.
type witness struct {
	t    *testing.T
	keys []string

	mu sync.Mutex
	// answered is each key's highest count in an answer so far.
	answered map[string]int
	// output is each key's last two counts in the committed output, one a commit.
	output map[string][2]int
	// settledCount is a count that every key had, for any reader, by settledAt.
	settledCount int
	settledAt    time.Time
	// given holds each row that was ever an answer, and who gave it.
	given             map[row]string
	answers, refusals int
}

type row struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

var errRetryable = errors.New("a retryable error")

// served is a process that a witness is asking.
type served struct {
	*process
	// passes counts the times that it has been asked for every key.
	passes atomic.Int64
	killed atomic.Bool
}

func (s *served) get(ctx context.Context, parameters string) ([]row, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkatest.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.latest.Load().Address+"/v1/stores/"+tallyStore+"?"+parameters, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var body struct {
		Entries   []row  `json:"entries"`
		Error     string `json:"error"`
		Retryable bool   `json:"retryable"`
	}
	switch err := json.UnmarshalRead(response.Body, &body); {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusServiceUnavailable && body.Retryable:
		return nil, errRetryable
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s: %s", response.Status, body.Error)
	}
	return body.Entries, nil
}

// A floor is the least count that an answer may have, and the reason.
type floor struct {
	count int
	why   string
}

// ask checks the answer to a query for some keys, and returns it if there is one.
func (w *witness) ask(ctx context.Context, s *served, parameters string, keys []string, stale bool) []row {
	floors := map[string][]floor{}
	w.mu.Lock()
	if stale {
		parameters += fmt.Sprintf("&maxStaleness=%dms", time.Since(w.settledAt).Milliseconds())
	}
	for _, key := range keys {
		floors[key] = []floor{{w.settledCount, "the last settled point had"}}
		if !stale {
			floors[key] = append(floors[key], floor{w.answered[key], "an earlier answer had"},
				floor{w.output[key][0], "the output had passed"})
		}
	}
	w.mu.Unlock()

	rows, err := s.get(ctx, parameters)

	w.mu.Lock()
	defer w.mu.Unlock()
	who := fmt.Sprintf("instance %s, asked %q,", s.job.Instance, parameters)
	switch {
	case errors.Is(err, errRetryable):
		w.refusals++
		return nil
	case err != nil:
		if !s.killed.Load() && ctx.Err() == nil {
			w.t.Errorf("%s fails with an error that is not retryable: %v", who, err)
		}
		return nil
	case !slices.EqualFunc(rows, keys, func(r row, key string) bool { return r.Key == key }):
		w.t.Errorf("%s gives %v; want a row for each of %v", who, rows, keys)
		return nil
	}
	w.answers++
	for _, r := range rows {
		for _, least := range floors[r.Key] {
			if countOf(r.Value) < least.count {
				w.t.Errorf("%s gives %v, though %s %d", who, r, least.why, least.count)
			}
		}
		// A standby may apply a commit before its owner does, so it sets no floor.
		w.given[r] = who
		if !stale {
			w.answered[r.Key] = max(w.answered[r.Key], countOf(r.Value))
		}
	}
	return rows
}

// keepAsking asks a process for each key, and for pages of all, until it is killed.
func (w *witness) keepAsking(ctx context.Context, s *served) {
	pace := time.Tick(3 * time.Millisecond) // Leaves the processes some of a small machine.
	for i := 0; ctx.Err() == nil && !s.killed.Load() && !w.t.Failed(); i = (i + 1) % (len(w.keys) + 2) {
		<-pace
		switch {
		case i < len(w.keys):
			w.ask(ctx, s, "key="+w.keys[i], w.keys[i:i+1], false)
		case i == len(w.keys):
			w.ask(ctx, s, "order=ascending", w.keys, false)
		default:
			w.ask(ctx, s, "order=ascending", w.keys, true)
			s.passes.Add(1)
		}
	}
}

// follow keeps up with the committed output.
func (w *witness) follow(ctx context.Context, reader *kgo.Client) {
	for ctx.Err() == nil {
		for r := range reader.PollFetches(ctx).RecordsAll() {
			w.mu.Lock()
			w.output[string(r.Key)] = [2]int{w.output[string(r.Key)][1], countOf(string(r.Value))}
			w.mu.Unlock()
		}
	}
}

func (w *witness) noteSettled(count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.settledCount = count
	w.settledAt = time.Now()
}

// wantOnly checks that each answer so far was one of the committed records.
func (w *witness) wantOnly(committed []*kgo.Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	others := maps.Clone(w.given)
	for _, r := range committed {
		delete(others, rowOf(r))
	}
	for r, who := range others {
		w.t.Errorf("%s gave %v, which was never committed", who, r)
	}
}

func rowOf(r *kgo.Record) row { return row{string(r.Key), string(r.Value)} }
