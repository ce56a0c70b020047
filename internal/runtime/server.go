package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// Plan implements [lookup.Shell].
func (a *App) Plan() *topology.Plan { return a.config.Plan }

// joined returns the instance, once it has its topics and its global tables.
func (a *App) joined() (*instance, error) {
	phase, in, _ := a.snapshot()
	switch {
	case phase == Created:
		return nil, errors.New("the application has not been run")
	case phase != Starting:
		return nil, fmt.Errorf("the application has %s", phase)
	case in == nil || !in.directory.opened.Load():
		return nil, errors.New("the application is starting")
	}
	return in, nil
}

// CurrentLayout implements [lookup.Shell].
func (a *App) CurrentLayout() (*topology.Layout, error) {
	in, err := a.joined()
	if err != nil {
		return nil, err
	}
	return in.catalog.Layout, nil
}

// ReadStore implements [lookup.Shell]. It tries this instance's copy, then the
// owner's, and then the standbys' if the request allows them.
func (a *App) ReadStore(ctx context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	in, err := a.joined()
	if err != nil {
		return storequery.Result{}, r.Unavailable("%v", err)
	}
	result, err := in.readHere(ctx, store, r)
	if !unavailable(err) || store.Subtopology().Global {
		return result, err
	}
	peers, listErr := in.directory.list(ctx, in)
	if ctx.Err() != nil {
		return result, ctx.Err()
	} else if listErr != nil {
		return result, r.Unavailable("%v", listErr)
	}
	holders := in.holders(peers, store, r)
	for i, peer := range holders {
		result, refusal := a.readThere(ctx, peer, r, i < len(holders)-1)
		if refusal == nil {
			return result, nil
		} else if ctx.Err() != nil {
			return result, ctx.Err()
		} else if unavailable(err) { // A fault in the set-up is the one to report.
			err = refusal
		}
	}
	in.directory.doubt()
	return storequery.Result{}, err
}

func unavailable(err error) bool {
	_, ok := errors.AsType[*storequery.UnavailableError](err)
	return ok
}

// holders returns the other instances that may answer a request, the owner first.
func (in *instance) holders(peers []Peer, store *storequery.Store, r *storequery.Request) (found []Peer) {
	changelog, standbys := topology.Changelog(in.config.ID, store.Store), r.StaleMillis > 0 && !store.Unlogged
	for _, peer := range peers {
		id := taskid.ID{Subtopology: store.Subtopology().Name, Partition: r.Partition}
		// In a rolling deploy, the peer's topology may have the store under another name.
		for _, g := range peer.Profile.Subtopologies {
			if slices.Contains(g.Changelogs, changelog) {
				id.Subtopology = g.Name
			}
		}
		switch a := peer.Assignment; {
		case peer.Self:
		case slices.Contains(a.Active, id):
			found = slices.Insert(found, 0, peer)
		case standbys && peer.Profile.Address != "" && (slices.Contains(a.Standby, id) || slices.Contains(a.Warmup, id)):
			found = append(found, peer)
		}
	}
	return found
}

// patienceWithSpare is how long a silent peer is waited for when another may answer.
const patienceWithSpare = time.Second

func (a *App) readThere(ctx context.Context, peer Peer, r *storequery.Request, hasSpare bool) (storequery.Result, error) {
	ask := a.queries.ask.Load()
	if ask == nil || peer.Profile.Address == "" {
		return storequery.Result{}, fmt.Errorf("partition %d of store %q is on instance %s, and there is no way there: "+
			"serve a handler of package web, with Advertise, on every instance",
			r.Partition, r.Store, peer.Name)
	}
	if hasSpare {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patienceWithSpare)
		defer cancel()
	}
	return (*ask)(ctx, peer, r)
}

// Answer reads this instance's own copy, for a peer.
func (a *App) Answer(ctx context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	if err := r.Check(); err != nil {
		return storequery.Result{}, err
	}
	in, err := a.joined()
	if err != nil {
		return storequery.Result{}, r.Unavailable("%v", err)
	}
	return in.readHere(ctx, store, r)
}

func (in *instance) readHere(ctx context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	if r.App != in.config.ID || r.Kind != store.Kind || r.Partitions != in.catalog.Layout.TaskCount(store.Subtopology()) {
		return storequery.Result{}, r.Unavailable("the instances disagree on the application, or on the store's kind or size")
	}
	d := in.deskOf(store.Subtopology(), r.Partition)
	if d == nil {
		return storequery.Result{}, r.Unavailable("its task is changing hands")
	}
	result, err := d.read(ctx, store, r, func(s *shift) error { return in.admit(s, store, r) })
	if _, disk := errors.AsType[*bytestore.Error](err); disk {
		err = r.Unavailable("%v", err) // The task is rebuilt, or its instance stops and another takes it.
	}
	return result, err
}

func (in *instance) deskOf(g *topology.Subtopology, partition int32) *desk {
	if g.Global {
		return in.globalDesks[g]
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if s := in.slots[taskid.ID{Subtopology: g.Name, Partition: partition}]; s != nil {
		return &s.desk
	}
	return nil
}

// admit refuses a request that a copy cannot show itself to be current enough for.
func (in *instance) admit(s *shift, store *storequery.Store, r *storequery.Request) error {
	now := time.Now()
	if s.era != 0 {
		// The group gives a task away no sooner than a session after it last heard from
		// the owner. The wall clock goes on while a machine sleeps, and the other may not.
		confirmed := in.member.ConfirmedAt(s.era)
		silence := max(now.Sub(confirmed), now.Round(0).Sub(confirmed))
		if confirmed.IsZero() || silence > in.config.SessionTimeout*3/4 && silence.Milliseconds() >= r.StaleMillis {
			return r.Unavailable("its owner has lost touch with the group, and may have been replaced")
		}
		return nil
	}
	switch global, at := store.Subtopology().Global, s.currentAt.Load(); {
	case global && r.StaleMillis == 0:
	case !global && (r.StaleMillis == 0 || store.Unlogged):
		return r.Unavailable("its task is changing hands")
	case at == 0:
		return r.Unavailable("the copy has yet to catch up")
	case now.UnixMilli()-at > r.StaleMillis:
		return r.Unavailable("the copy was last known to be current %d ms ago", now.UnixMilli()-at)
	}
	return nil
}
