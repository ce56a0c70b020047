package driver

import (
	"context"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/topology"
)

// Queries returns a client of the driver's committed state. Like the driver, it
// serves one goroutine at a time.
func (d *Driver) Queries() *storequery.Client { return storequery.NewClient(&shell{driver: d}) }

type shell struct {
	driver *Driver
	// mu keeps apart the reads of one query.
	mu sync.Mutex
}

func (s *shell) Plan() *topology.Plan { return s.driver.layout.Plan }

func (s *shell) CurrentLayout() (*topology.Layout, error) { return s.driver.layout, nil }

func (s *shell) Holders(context.Context, *storequery.Store, int32) (storequery.Holders, error) {
	return storequery.Holders{Owner: storequery.Instance{Self: true}}, nil
}

func (s *shell) ReadStore(_ context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.driver
	holder := d.runners[slices.IndexFunc(d.runners, func(s *runner) bool {
		return s.spec.Subtopology == store.Subtopology() && s.spec.ID.Partition == r.Partition
	})]
	if holder.task == nil {
		return storequery.Result{}, d.err
	}
	return store.Read(storequery.Copy{Stores: holder.state.Stores(), Metadata: holder.committed[0].Metadata, Now: d.now.UnixMilli()}, r)
}
