package runtime

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/millrace/millrace/internal/engine/storequery"
)

// QueryConfig says how the stores are read from outside the topology.
type QueryConfig struct{}

// queries is what an application needs to answer for its whole group.
type queries struct {
	address atomic.Pointer[string]
	ask     atomic.Pointer[AskPeer]
}

// AskPeer carries a request to [App.Answer] on another instance.
type AskPeer func(context.Context, Peer, *storequery.Request) (storequery.Result, error)

// RouteBy gives the application its way to the other instances.
func (a *App) RouteBy(ask AskPeer) { a.queries.ask.Store(&ask) }

// Advertise sets the URL that the instance gives the group.
func (a *App) Advertise(address string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.phase != Created {
		return errors.New("the application has started, and has told its group no address: make the handler before you call Run")
	}
	a.queries.address.Store(&address)
	return nil
}

// Address returns the URL that the instance gives the group, or "".
func (a *App) Address() string {
	if address := a.queries.address.Load(); address != nil {
		return *address
	}
	return ""
}
