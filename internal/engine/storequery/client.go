package storequery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Shell is what runs the tasks: the Kafka runtime, or the test driver.
type Shell interface {
	Plan() *topology.Plan
	// CurrentLayout returns the real topics, or why they are not known at present.
	CurrentLayout() (*topology.Layout, error)
	// ReadStore takes a request to a copy that may answer it. Calls may overlap.
	ReadStore(ctx context.Context, s *Store, r *Request) (Result, error)
	// Holders returns the instances that have a partition of a store.
	Holders(ctx context.Context, s *Store, partition int32) (Holders, error)
}

// Client queries an application's stores. It exports no field, because the public
// query.Stores is defined as this struct.
type Client struct{ shell Shell }

// NewClient returns a client of a shell.
func NewClient(shell Shell) *Client { return &Client{shell} }

// Find returns the store of a name.
func (c *Client) Find(name string) (*Store, error) { return Find(c.shell.Plan(), name) }

// Key holds a key of a store's own type.
type Key struct{ Value any }

// Query selects rows of a store. Its keys are nil when not given.
type Query struct {
	Key, Prefix *Key
	// From and To are both included.
	From, To *Key
	// First and Last are as in a [Request].
	First, Last int64
	Reverse     bool
	Limit       int
	// After is the Next of the page before.
	After     string
	Staleness time.Duration
	// Everywhere looks for Key in every partition, wherever it should be.
	Everywhere bool
	// hold is set by [Client.Wait].
	hold *Hold
}

// NewQuery returns a query for the first page of everything.
func NewQuery() Query { return Query{Last: Latest, Limit: DefaultLimit} }

// Page is part of an answer. Next is empty in the last.
type Page struct {
	Entries []Entry
	Next    string
	// Revision is set only by [Client.Wait].
	Revision string
}

// Entry is a decoded row.
type Entry struct {
	Key, Value       any
	Time, Start, End int64
}

// Run returns a page of a query's answer.
func (c *Client) Run(ctx context.Context, s *Store, q Query) (Page, error) {
	g := scatterGather{shell: c.shell, store: s, request: Request{
		Store: s.Name, Kind: s.Kind, First: q.First, Last: q.Last, Reverse: q.Reverse, Limit: q.Limit,
		StaleMillis: q.Staleness.Milliseconds(),
	}}
	if g.request.StaleMillis == 0 { // Or too small a bound would count as none.
		g.request.StaleMillis = int64(cmp.Compare(q.Staleness, 0))
	}
	if err := g.request.Check(); err != nil {
		return Page{}, err
	}
	layout, err := c.shell.CurrentLayout()
	if err != nil {
		return Page{}, &UnavailableError{Store: s.Name, Partition: -1, Reason: err.Error()}
	}
	g.request.Partitions = layout.TaskCount(s.Subtopology())
	g.request.App = layout.App
	values := serde.Context{Topic: topology.StoreTopic(layout.App, s.Store), Internal: true}.WithContext(ctx)
	keys := values
	keys.IsKey = true
	if err := g.selectKeys(keys, q); err != nil {
		return Page{}, err
	}
	if err := g.selectPartitions(ctx, layout, q); err != nil {
		return Page{}, s.serdeError("place the key", err)
	}
	if g.canHold(q.hold) {
		g.request.Hold = q.hold
	}
	rows, next, err := g.read(ctx, q)
	if err == nil && len(rows) == 0 && next == "" && len(g.partitions) < int(g.request.Partitions) && s.mayBeMisplaced() {
		g.selectAllPartitions()
		g.request.Hold = nil
		rows, next, err = g.read(ctx, q)
	}
	if err != nil {
		return Page{}, err
	}
	page := Page{Entries: make([]Entry, len(rows)), Next: next}
	if q.hold != nil {
		page.Revision = revisionOf(rows)
	}
	for i, row := range rows {
		e := &page.Entries[i]
		*e = Entry{Time: row.Time, Start: row.Start, End: row.End}
		if q.Key != nil {
			e.Key = q.Key.Value
		} else {
			e.Key, err = s.Keys.Decode(keys, row.Key)
		}
		if err == nil {
			e.Value, err = s.Values.Decode(values, row.Value)
		}
		if err != nil {
			return Page{}, s.serdeError(fmt.Sprintf("decode a row of partition %d", row.partition), err)
		}
	}
	return page, nil
}

func (g *scatterGather) read(ctx context.Context, q Query) (rows []found, next string, err error) {
	if q.Key == nil || g.store.Windowed() {
		return g.page(ctx, q.After)
	}
	rows, err = g.get(ctx)
	return rows, "", err
}

func (s *Store) serdeError(what string, err error) error {
	if serde.IsRetryable(err) {
		return &UnavailableError{Store: s.Name, Partition: -1, Reason: fmt.Sprintf("cannot %s: %v", what, err)}
	}
	return fmt.Errorf("store %q: %s: %w", s.Name, what, err)
}

func (g *scatterGather) selectKeys(c serde.Context, q Query) (err error) {
	encode := func(key *Key) (data []byte) {
		switch {
		case key == nil || err != nil:
		case key.Value == nil:
			err = errors.New("it is nil, and no row has a null key")
		default:
			data, err = g.store.Keys.Encode(c, key.Value)
		}
		return data
	}
	r := &g.request
	r.OneKey = q.Key != nil
	r.Key = encode(q.Key)
	r.From = encode(q.From)
	if q.To != nil {
		r.To = append(encode(q.To), 0)
	}
	if q.Prefix != nil {
		span := bytestore.PrefixSpan(encode(q.Prefix))
		r.From = span.From
		r.To = span.To
	}
	switch {
	case err == nil:
		return r.Check()
	case serde.IsRetryable(err):
		return g.store.serdeError("encode a key", err)
	}
	return &InvalidError{g.store.serdeError("encode a key", err)}
}

func (g *scatterGather) selectPartitions(ctx context.Context, layout *topology.Layout, q Query) error {
	if q.Key != nil && !q.Everywhere {
		if partition, err := g.store.place(ctx, layout, q.Key.Value); err != nil || partition != anywhere {
			g.partitions = []int32{partition}
			return err
		}
	}
	g.selectAllPartitions()
	return nil
}

func (g *scatterGather) selectAllPartitions() {
	g.partitions = nil
	for partition := range g.request.Partitions {
		g.partitions = append(g.partitions, partition)
	}
}
