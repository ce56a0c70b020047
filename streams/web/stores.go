package web

import (
	"context"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
)

// queryTimeout bounds a whole query, which may take several turns with its peers.
const queryTimeout = 10 * time.Second

// addStores adds the routes that read the named stores.
func (h *handler) addStores() (err error) {
	h.queries, h.exposed = storequery.NewClient(h.core), map[string]*storequery.Store{}
	for _, name := range h.stores {
		h.exposed[name], err = h.queries.Find(name)
		if err != nil {
			return fmt.Errorf("cannot expose a store: %w", err)
		}
	}
	h.guarded("GET /v1/stores", http.HandlerFunc(h.listStores))
	h.guarded("GET /v1/stores/{name}", http.HandlerFunc(h.queryStore))
	h.guarded("POST "+readPath("{name}"), http.HandlerFunc(h.answerPeer))
	return nil
}

func (h *handler) listStores(w http.ResponseWriter, _ *http.Request) {
	type store struct {
		Name      string `json:"name"`
		Kind      string `json:"kind"`
		KeyType   string `json:"keyType"`
		ValueType string `json:"valueType"`
		Global    bool   `json:"global"`
	}
	var all []store
	for _, name := range slices.Sorted(maps.Keys(h.exposed)) {
		s := h.exposed[name]
		all = append(all, store{name, s.Kind, s.Keys.Type().String(), s.Values.Type().String(), s.Subtopology().Global})
	}
	respond(w, http.StatusOK, map[string][]store{"stores": all})
}

// exposedStore refuses a store that is hidden as it does one that is not there.
func (h *handler) exposedStore(w http.ResponseWriter, name string) *storequery.Store {
	store := h.exposed[name]
	if store == nil {
		refuse(w, http.StatusNotFound, "no store %.250q is exposed: name it in web.Stores, on every instance", name)
	}
	return store
}

type entryJSON struct {
	Key   jsontext.Value `json:"key"`
	Value jsontext.Value `json:"value"`
	Time  string         `json:"time"`
	Start string         `json:"start,omitempty"`
	End   string         `json:"end,omitempty"`
}

type pageJSON struct {
	Entries []entryJSON `json:"entries"`
	Next    string      `json:"next,omitempty"`
}

func (h *handler) queryStore(w http.ResponseWriter, r *http.Request) {
	store := h.exposedStore(w, r.PathValue("name"))
	if store == nil {
		return
	}
	q, err := parseQuery(store, r.URL.RawQuery)
	if err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), queryTimeout)
	defer cancel()
	page, err := h.queries.Run(ctx, store, q)
	if err != nil {
		refuse(w, statusOf(err), "%v", err)
		return
	}
	answer := pageJSON{Next: page.Next}
	for _, e := range page.Entries {
		entry := entryJSON{Key: asJSON(e.Key), Value: asJSON(e.Value), Time: timeText(e.Time)}
		if store.Windowed() {
			entry.Start, entry.End = timeText(e.Start), timeText(e.End)
		}
		answer.Entries = append(answer.Entries, entry)
	}
	respond(w, http.StatusOK, answer)
}

func statusOf(err error) int {
	if _, ok := errors.AsType[*storequery.InvalidError](err); ok {
		return http.StatusBadRequest
	}
	if _, ok := errors.AsType[*storequery.UnavailableError](err); ok || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, context.Canceled) {
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// asJSON writes what JSON has no form for, such as NaN, as a string.
func asJSON(value any) jsontext.Value {
	data, err := json.Marshal(value, jsonStyle, jsonv1.FormatDurationAsNano(true))
	if err != nil {
		data, _ = json.Marshal(fmt.Sprintf("%+v", value), jsonStyle)
	}
	return data
}

func timeText(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }
