package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// maxRequests bounds the guarded requests in progress.
const maxRequests = 256

func (h *handler) guard(route http.Handler) http.Handler {
	guarded := http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !h.hasToken(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "the token is missing or wrong: send the header \"Authorization: Bearer TOKEN\"")
			return
		}
		select {
		case h.busy <- struct{}{}:
			defer func() { <-h.busy }()
			route.ServeHTTP(w, r)
		default:
			refuse(w, http.StatusServiceUnavailable, "this instance has %d requests in progress: try again", maxRequests)
		}
	}))
	for _, wrap := range slices.Backward(h.middleware) {
		guarded = wrap(guarded)
	}
	return guarded
}

// hasToken compares hashes, so that the time taken hides the token's length too.
func (h *handler) hasToken(r *http.Request) bool {
	if len(h.tokens) == 0 {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got := sha256.Sum256([]byte(token))
	return strings.EqualFold(scheme, "Bearer") && slices.ContainsFunc(h.tokens, func(accepted string) bool {
		want := sha256.Sum256([]byte(accepted))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1
	})
}

// failure is the body of a refusal.
type failure struct {
	Error     string `json:"error"`
	Retryable bool   `json:"retryable"`
}

// refuse answers with an error, which is retryable if the status is 503.
func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	retryable := status == http.StatusServiceUnavailable
	if retryable {
		w.Header().Set("Retry-After", "1")
	}
	respond(w, status, failure{Error: fmt.Sprintf(format, args...), Retryable: retryable})
}

// jsonStyle keeps users' text from being markup, and lets it be any bytes.
var jsonStyle = json.JoinOptions(jsontext.EscapeForHTML(true), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))

// respond answers with JSON.
func respond(w http.ResponseWriter, status int, body any) {
	data, err := json.Marshal(body, jsonStyle)
	if err != nil {
		refuse(w, http.StatusInternalServerError, "cannot write the answer as JSON: %v", err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n'))
}
