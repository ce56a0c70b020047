package web

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

const (
	peerDialTimeout = time.Second
	peerTimeout     = 5 * time.Second
	// maxPeerBytes leaves room for a page that ends with a very large row.
	maxPeerBytes = 32 << 20
)

func peerClient(transport http.RoundTripper) *http.Client {
	if transport == nil {
		// No proxy: it would see the token.
		transport = &http.Transport{
			DialContext: (&net.Dialer{Timeout: peerDialTimeout}).DialContext, MaxIdleConnsPerHost: 64,
			IdleConnTimeout: 30 * time.Second, DisableCompression: true,
		}
	}
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// instances lists the group's members by name, this one included. It fails while
// this one has yet to see the group settled.
func (h *handler) instances(ctx context.Context) ([]runtime.Peer, error) { return h.core.Peers(ctx) }

// getFrom returns the body of a path, such as "/v1/stores", on one of the instances.
func (h *handler) getFrom(ctx context.Context, peer runtime.Peer, path string) ([]byte, error) {
	return h.call(ctx, peer, http.MethodGet, path, nil)
}

// peerRefusal is an answer other than 200.
type peerRefusal struct {
	status int
	text   string
}

func (e *peerRefusal) Error() string { return e.text }

// leadsElsewhere reports whether a peer's address is a loopback of another host than
// this one, going by where the broker sees the two.
func leadsElsewhere(address string, peer runtime.Peer, all []runtime.Peer) bool {
	self := slices.IndexFunc(all, func(p runtime.Peer) bool { return p.Self })
	to, err := url.Parse(address)
	return self >= 0 && err == nil && bareHost(to.Host) == "localhost" && bareHost(peer.Host) != bareHost(all[self].Host)
}

// bareHost leaves out a port and Kafka's leading slash, and spells every loopback address alike.
func bareHost(host string) string {
	host = strings.TrimPrefix(host, "/")
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if net.ParseIP(strings.Trim(host, "[]")).IsLoopback() {
		return "localhost"
	}
	return host
}

// call is the only place that sends the token, and only to what a member has advertised.
func (h *handler) call(ctx context.Context, peer runtime.Peer, method, path string, body []byte) ([]byte, error) {
	address, err := checkAddress(peer.Profile.Address)
	if err != nil {
		return nil, fmt.Errorf("instance %s advertises no usable address: give it web.Advertise", peer.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if peers, _ := h.instances(ctx); leadsElsewhere(address, peer, peers) {
		return nil, fmt.Errorf("instance %s is on another host, and advertises the loopback address %s: "+
			"give it web.Advertise or --advertise", peer.Name, address)
	}
	request, err := http.NewRequestWithContext(ctx, method, address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if len(h.tokens) > 0 {
		request.Header.Set("Authorization", "Bearer "+h.tokens[0])
	}
	// Every route only reads, so a request that meets a closed connection may be sent again.
	request.Header["Idempotency-Key"] = nil
	response, err := h.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach instance %s: %w", peer.Name, err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxPeerBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the answer of instance %s at %s: %w", peer.Name, address, err)
	case len(data) > maxPeerBytes:
		return nil, &peerRefusal{
			response.StatusCode, fmt.Sprintf("the answer of instance %s at %s is longer than %d bytes", peer.Name, address, maxPeerBytes),
		}
	case response.StatusCode != http.StatusOK:
		why := failure{Error: "check that it is this application's handler"}
		_ = json.Unmarshal(data, &why) // A proxy or a middleware may answer with anything.
		return nil, &peerRefusal{
			response.StatusCode, fmt.Sprintf("instance %s at %s answered %d: %.500s", peer.Name, address, response.StatusCode, why.Error),
		}
	}
	return data, nil
}

func (h *handler) listInstances(w http.ResponseWriter, r *http.Request) {
	peers, err := h.instances(r.Context())
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, "%v", err)
		return
	}
	type instance struct {
		Name    string           `json:"name"`
		Address string           `json:"address"`
		Self    bool             `json:"self"`
		Active  []streams.TaskID `json:"active"`
		Standby []streams.TaskID `json:"standby"`
		Warmup  []streams.TaskID `json:"warmup"`
	}
	var all []instance
	for _, p := range peers {
		all = append(all, instance{p.Name, p.Profile.Address, p.Self, p.Assignment.Active, p.Assignment.Standby, p.Assignment.Warmup})
	}
	respond(w, http.StatusOK, map[string][]instance{"instances": all})
}
