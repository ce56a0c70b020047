package web

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"

	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/runtime"
)

// readPath is where one instance reads a partition that another holds. The other
// never passes the request on, so none can go round in a circle. The store is in the
// path, where a middleware can see it.
func readPath(store string) string { return "/v1/stores/" + store + "/peer-read" }

// peerAnswer is the body of a read that was understood.
type peerAnswer struct {
	// Result is a member of its own, so that a stranger's JSON is not taken for "no rows".
	Result *storequery.Result `json:"result,omitempty"`
	// Unavailable says why there is no result.
	Unavailable string `json:"unavailable,omitempty"`
}

func (h *handler) answerPeer(w http.ResponseWriter, r *http.Request) {
	request := storequery.Request{Store: r.PathValue("name")}
	if err := json.UnmarshalRead(r.Body, &request); err != nil {
		status := http.StatusBadRequest
		if _, long := errors.AsType[*http.MaxBytesError](err); long {
			status = http.StatusRequestEntityTooLarge
		}
		refuse(w, status, "cannot read the request: %.200v", err)
		return
	}
	store := h.exposedStore(w, request.Store)
	if store == nil {
		return
	}
	result, err := h.core.Answer(r.Context(), store, &request)
	if unavailable, ok := errors.AsType[*storequery.UnavailableError](err); ok {
		respond(w, http.StatusOK, peerAnswer{Unavailable: unavailable.Reason})
	} else if err != nil {
		refuse(w, statusOf(err), "%v", err)
	} else {
		respond(w, http.StatusOK, peerAnswer{Result: &result})
	}
}

func (h *handler) askPeer(ctx context.Context, peer runtime.Peer, request *storequery.Request) (storequery.Result, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return storequery.Result{}, err
	}
	data, err := h.call(ctx, peer, http.MethodPost, readPath(request.Store), body)
	if refusal, ok := errors.AsType[*peerRefusal](err); ok && !refusal.passing() {
		return storequery.Result{}, fmt.Errorf("cannot read partition %d of store %q: %w", request.Partition, request.Store, err)
	} else if err != nil {
		return storequery.Result{}, request.Unavailable("%v", err)
	}
	var answer peerAnswer
	switch err := json.Unmarshal(data, &answer); {
	case err == nil && answer.Result != nil:
		return *answer.Result, nil
	case err == nil && answer.Unavailable != "":
		return storequery.Result{}, request.Unavailable("on instance %s, %.500s", peer.Name, answer.Unavailable)
	}
	return storequery.Result{},
		fmt.Errorf("cannot read partition %d of store %q: what answers at %s is not the handler of instance %s: correct its web.Advertise",
			request.Partition, request.Store, peer.Profile.Address, peer.Name)
}

// passing tells a busy or absent peer, or a proxy in front of one, from a mistake in the set-up.
func (e *peerRefusal) passing() bool {
	return e.status == http.StatusTooManyRequests || e.status >= http.StatusBadGateway && e.status <= http.StatusGatewayTimeout
}
