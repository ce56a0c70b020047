// Package queryserver answers queries of an instance's stores, and routes those that it
// cannot answer to the instance that can.
//
// The runtime makes one [Server] for each instance. Whoever has a task's stores (a
// worker, a standby or a global table) keeps the task's [Gate].
package queryserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// Group is what a server needs of a [group.Member].
type Group interface {
	ConfirmedAt(group.MembershipEpoch) time.Time
	Describe(context.Context) (group.Description, error)
}

// Tasks finds the gates of the tasks that the group has assigned to the instance.
type Tasks interface {
	// Gate returns nil for a task that is not here.
	Gate(taskid.ID) *Gate
}

// AskPeer carries a request to [Server.ReadLocal] on another instance.
type AskPeer func(context.Context, Peer, *storequery.Request) (storequery.Result, error)

// Config sets up a [Server].
type Config struct {
	Layout *topology.Layout
	// Process tells this instance from its peers.
	Process        string
	SessionTimeout time.Duration
	Group          Group
	Tasks          Tasks
	Globals        map[*topology.Subtopology]*Gate
}

// Server is safe for concurrent use.
type Server struct {
	config Config
	peers  peerCache
	// held counts the requests that wait for a row to change.
	held atomic.Int32
}

// New returns a server, whose requests to the coordinator end with ctx.
func New(ctx context.Context, config Config) *Server {
	return &Server{config: config, peers: peerCache{ctx: ctx, group: config.Group, process: config.Process}}
}

// Layout returns the layout of the stores that it serves.
func (s *Server) Layout() *topology.Layout { return s.config.Layout }

// Peers lists the group's members by name, as of the last completed rebalance that the
// server has seen. The result is read-only.
func (s *Server) Peers(ctx context.Context) ([]Peer, error) { return s.peers.list(ctx) }

// Rebalanced says that tasks may have moved.
func (s *Server) Rebalanced() { s.peers.invalidate() }

// Read tries this instance's copy, then the owner's, and then the standbys' if the
// request allows them. Ask is nil if there is no way to other instances.
func (s *Server) Read(ctx context.Context, store *storequery.Store, r *storequery.Request, ask AskPeer) (storequery.Result, error) {
	result, err := s.ReadLocal(ctx, store, r)
	if !unavailable(err) || store.Subtopology().Global {
		return result, err
	}
	peers, listErr := s.peers.list(ctx)
	if ctx.Err() != nil {
		return result, ctx.Err()
	} else if listErr != nil {
		return result, r.Unavailable("%v", listErr)
	}
	holders := s.holders(peers, store, r)
	for i, peer := range holders {
		result, refusal := readRemote(ctx, ask, peer, r, i < len(holders)-1)
		if refusal == nil {
			return result, nil
		} else if ctx.Err() != nil {
			return result, ctx.Err()
		} else if unavailable(err) { // A fault in the set-up is the one to report.
			err = refusal
		}
	}
	s.peers.invalidate()
	return storequery.Result{}, err
}

func unavailable(err error) bool {
	_, ok := errors.AsType[*storequery.UnavailableError](err)
	return ok
}

// holders returns the other instances that may answer a request, the owner first.
func (s *Server) holders(peers []Peer, store *storequery.Store, r *storequery.Request) (found []Peer) {
	for _, peer := range peers {
		switch owner, standby := s.roleOf(peer, store, r.Partition); {
		case peer.Self:
		case owner:
			found = slices.Insert(found, 0, peer)
		case standby && r.StaleMillis > 0 && peer.Profile.Address != "":
			found = append(found, peer)
		}
	}
	return found
}

// roleOf reports whether a peer owns a partition of a store, or keeps a copy of it.
func (s *Server) roleOf(peer Peer, store *storequery.Store, partition int32) (owner, standby bool) {
	changelog := topology.Changelog(s.config.Layout.App, store.Store)
	id := taskid.ID{Subtopology: store.Subtopology().Name, Partition: partition}
	// In a rolling deploy, the peer's topology may have the store under another name.
	for _, sub := range peer.Profile.Subtopologies {
		if slices.Contains(sub.Changelogs, changelog) {
			id.Subtopology = sub.Name
		}
	}
	a := peer.Assignment
	return slices.Contains(a.Active, id), !store.Unlogged && (slices.Contains(a.Standby, id) || slices.Contains(a.Warmup, id))
}

// Locate returns the instances that hold a partition of a store, as of [Server.Peers].
func (s *Server) Locate(ctx context.Context, store *storequery.Store, partition int32) (found storequery.Holders, err error) {
	request := storequery.Request{Store: store.Name, Partition: partition}
	peers, err := s.peers.list(ctx)
	if ctx.Err() != nil {
		return found, ctx.Err()
	} else if err != nil {
		return found, request.Unavailable("%v", err)
	}
	owned := false
	for _, peer := range peers {
		instance := storequery.Instance{Name: peer.Name, Address: peer.Profile.Address, Self: peer.Self}
		switch owner, standby := s.roleOf(peer, store, partition); {
		case owner, peer.Self && store.Subtopology().Global:
			found.Owner = instance
			owned = true
		case standby:
			found.Standbys = append(found.Standbys, instance)
		}
	}
	if !owned {
		s.peers.invalidate()
		return storequery.Holders{}, request.Unavailable("its task is changing hands")
	}
	return found, nil
}

// timeoutWithFallback is how long a silent peer is waited for when another may answer.
const timeoutWithFallback = time.Second

func readRemote(ctx context.Context, ask AskPeer, peer Peer, r *storequery.Request, hasFallback bool) (storequery.Result, error) {
	if ask == nil || peer.Profile.Address == "" {
		return storequery.Result{}, fmt.Errorf("partition %d of store %q is on instance %s, and there is no way there: "+
			"serve a handler of package web, with Advertise, on every instance",
			r.Partition, r.Store, peer.Name)
	}
	if hasFallback {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeoutWithFallback)
		defer cancel()
	}
	return ask(ctx, peer, r)
}

// ReadLocal reads this instance's own copy.
func (s *Server) ReadLocal(ctx context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	layout := s.config.Layout
	if r.App != layout.App || r.Kind != store.Kind || r.Partitions != layout.TaskCount(store.Subtopology()) {
		return storequery.Result{}, r.Unavailable("the instances disagree on the application, or on the store's kind or size")
	}
	gate := s.gate(store.Subtopology(), r.Partition)
	if gate == nil {
		return storequery.Result{}, r.Unavailable("its task is changing hands")
	}
	read := func() (storequery.Result, error) {
		result, err := gate.read(ctx, store, r, func(v *readView) error { return s.admit(v, store, r) })
		if _, disk := errors.AsType[*bytestore.Error](err); disk {
			err = r.Unavailable("%v", err) // The task is rebuilt, or its instance stops and another takes it.
		}
		return result, err
	}
	// A global table's gate is told of no commits.
	if r.Hold == nil || store.Scans(r) || store.Subtopology().Global {
		return read()
	}
	defer s.held.Add(-1)
	if s.held.Add(1) > maxHeld {
		return read()
	}
	return readOnChange(ctx, gate, r.Hold, read)
}

func (s *Server) gate(sub *topology.Subtopology, partition int32) *Gate {
	if sub.Global {
		return s.config.Globals[sub]
	}
	return s.config.Tasks.Gate(taskid.ID{Subtopology: sub.Name, Partition: partition})
}

// admit refuses a request that a copy cannot show itself to be current enough for.
func (s *Server) admit(v *readView, store *storequery.Store, r *storequery.Request) error {
	now := time.Now()
	if v.epoch != 0 {
		// The group gives a task away no sooner than a session after it last heard from
		// the owner. The wall clock goes on while a machine sleeps, and the other may not.
		confirmed := s.config.Group.ConfirmedAt(v.epoch)
		silence := max(now.Sub(confirmed), now.Round(0).Sub(confirmed))
		if confirmed.IsZero() || silence > s.config.SessionTimeout*3/4 && silence.Milliseconds() >= r.StaleMillis {
			return r.Unavailable("its owner has lost touch with the group, and may have been replaced")
		}
		return nil
	}
	global := store.Subtopology().Global
	currentAt := v.currentAt.Load()
	switch {
	case global && r.StaleMillis == 0:
	case !global && (r.StaleMillis == 0 || store.Unlogged):
		return r.Unavailable("its task is changing hands")
	case currentAt == 0:
		return r.Unavailable("the copy has yet to catch up")
	case now.UnixMilli()-currentAt > r.StaleMillis:
		return r.Unavailable("the copy was last known to be current %d ms ago", now.UnixMilli()-currentAt)
	}
	return nil
}
