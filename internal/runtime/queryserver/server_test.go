package queryserver_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/runtimetest"
)

const session = time.Minute

// site is a server over one task whose store has the key "k". It plays the group and the task manager.
type site struct {
	t       *testing.T
	server  *queryserver.Server
	store   *storequery.Store
	id      taskid.ID
	state   *bytestore.State
	gate    queryserver.Gate
	heardAt time.Time
	members []group.Described
}

func newSite(t *testing.T) *site {
	layout, spec := runtimetest.Counting(t)
	store, err := storequery.Find(layout.Plan, "counts")
	apptest.Must(t, err)
	s := &site{t: t, store: store, id: spec.ID, state: runtimetest.OpenState(t, spec), heardAt: time.Now()}
	apptest.Must(t, s.state.Stores()[0].Put([]byte("k"), []byte("v"), 1), s.state.Commit())
	s.server = queryserver.New(t.Context(), queryserver.Config{
		Layout: layout, Process: "self", SessionTimeout: session, Group: s, Tasks: s,
	})
	return s
}

func (s *site) Gate(taskid.ID) *queryserver.Gate { return &s.gate }

func (s *site) ConfirmedAt(group.MembershipEpoch) time.Time { return s.heardAt }

func (s *site) Describe(context.Context) (group.Description, error) {
	return group.Description{State: "Stable", Members: s.members}, nil
}

func (s *site) get(staleness time.Duration) *storequery.Request {
	return &storequery.Request{
		App: runtimetest.App, Store: "counts", Kind: s.store.Kind, Partitions: 1,
		OneKey: true, Key: []byte("k"), Last: storequery.Latest, Limit: 10, StaleMillis: staleness.Milliseconds(),
	}
}

// want checks that a get finds the key, or is refused for a reason.
func (s *site) want(staleness time.Duration, refusal string) {
	s.t.Helper()
	result, err := s.server.ReadLocal(s.t.Context(), s.store, s.get(staleness))
	_, unavailable := errors.AsType[*storequery.UnavailableError](err)
	if refusal == "" && (err != nil || len(result.Rows) != 1) ||
		refusal != "" && (!unavailable || !strings.Contains(err.Error(), refusal)) {
		s.t.Errorf("got %d rows and error %v; want refusal %q", len(result.Rows), err, refusal)
	}
}

func TestAnOwnerAnswersOnlyWhileItIsOpenAndInTouchWithTheGroup(t *testing.T) {
	s := newSite(t)
	s.want(0, "being restored")
	s.gate.OpenActive(s.state, 1, nil, func() {})
	s.want(0, "")
	s.heardAt = time.Now().Add(-session)
	s.want(0, "lost touch")
	s.want(time.Hour, "")
	s.heardAt = time.Time{}
	s.want(time.Hour, "lost touch")
	s.gate.Close()
	s.want(0, "being restored")
}

func TestAStandbyIsAsCurrentAsTheLastEndThatItHasPassed(t *testing.T) {
	s := newSite(t)
	s.gate.OpenFollower(s.state, func() {})
	followed := func(position, end int64, seenAgo time.Duration) {
		s.gate.Followed(1, func(int) (int64, fetch.Observation) {
			return position, fetch.Observation{End: end, At: time.Now().Add(-seenAgo).UnixMilli()}
		})
	}
	followed(5, 10, time.Hour)
	s.want(2*time.Hour, "yet to catch up")
	followed(10, 20, 0) // The end has moved on, as it always does under load.
	s.want(2*time.Hour, "")
	s.want(time.Minute, "last known to be current")
	followed(20, 20, 0)
	s.want(time.Minute, "")
	s.want(0, "changing hands")
}

func TestAScanWaitsForTheGoroutineThatHasTheStores(t *testing.T) {
	s := newSite(t)
	woken := wake.New()
	s.gate.OpenActive(s.state, 1, nil, woken.Raise)
	scan := func(then func()) string {
		request := s.get(0)
		request.OneKey = false
		answer := make(chan string)
		go func() {
			result, err := s.server.ReadLocal(t.Context(), s.store, request)
			answer <- fmt.Sprint(len(result.Rows), err)
		}()
		for {
			select {
			case <-woken:
				then()
			case got := <-answer:
				return got
			}
		}
	}
	apptest.Equal(t, scan(s.gate.Serve), "1 <nil>")
	woken.Take()
	if got := scan(s.gate.Close); !strings.Contains(got, "being restored") {
		t.Errorf("a scan that waited while the gate closed got %s", got)
	}
}

func TestAQueryGoesToTheOwnerAndThenToTheStandbysThatItAllows(t *testing.T) {
	s := newSite(t)
	tasks := []taskid.ID{s.id}
	member := func(name string, assignment group.Assignment) group.Described {
		return group.Described{Name: name, Profile: group.Profile{Process: name, Address: "http://" + name}, Assignment: assignment}
	}
	s.members = []group.Described{
		member("self", group.Assignment{Standby: tasks}), member("standby", group.Assignment{Standby: tasks}),
		member("other", group.Assignment{}), member("owner", group.Assignment{Active: tasks}),
	}
	for staleness, want := range map[time.Duration][]string{0: {"owner"}, time.Minute: {"owner", "standby"}} {
		var asked []string
		ask := func(_ context.Context, peer queryserver.Peer, r *storequery.Request) (storequery.Result, error) {
			asked = append(asked, peer.Name)
			return storequery.Result{}, r.Unavailable("it is down")
		}
		_, err := s.server.Read(t.Context(), s.store, s.get(staleness), ask)
		if err == nil || !slices.Equal(asked, want) {
			t.Errorf("with staleness %v it asked %v, and got %v; want %v and an error", staleness, asked, err, want)
		}
	}
}

func TestHeldRequestsAreBoundedAndEndWhenTheTaskLeaves(t *testing.T) {
	s := newSite(t)
	current := storequery.Revision([]storequery.Row{{Value: []byte("v"), Time: 1}})
	synctest.Test(t, func(t *testing.T) {
		s.heardAt = time.Now()
		s.gate.OpenActive(s.state, 1, nil, func() {})
		const requests, held = 130, 128
		ended := make(chan error, requests)
		for range requests {
			go func() {
				r := s.get(0)
				r.Hold = &storequery.Hold{Revision: current, Millis: 1000}
				_, err := s.server.ReadLocal(t.Context(), s.store, r)
				ended <- err
			}()
			synctest.Wait()
		}
		apptest.Equal(t, len(ended), requests-held)
		apptest.Must(t, <-ended, <-ended)

		s.gate.Close()
		synctest.Wait()
		apptest.Equal(t, len(ended), held)
		apptest.WantError(t, <-ended, "being restored or moved")
	})
}
