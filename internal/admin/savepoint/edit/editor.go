// Package edit changes the stores of a savepoint, and writes the result as a new one.
// It needs no broker. Only streams/admin calls it.
package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/topology"
)

const scratchBudget = 96 << 20

var errClosed = errors.New("the editor is closed: open another")

// Editor holds changes to a savepoint, which it never writes to.
type Editor struct {
	saved *savepoint.Savepoint
	meter *operation.Meter
	defs  map[string]*topology.Store
	parts map[string]meta.Part
	// stores is nil once the editor is closed.
	stores map[string]*Store

	scratch    *savepoint.Scratch
	scratchDir string
	tables     []*savepoint.Table
}

// Open verifies a savepoint, for editing to fit a plan.
func Open(ctx context.Context, plan *topology.Plan, at savepoint.Location, progress func(operation.Progress)) (*Editor, error) {
	saved, err := at.Open(ctx)
	if err != nil {
		return nil, err
	}
	e := &Editor{
		saved:  saved,
		meter:  operation.NewMeter(ctx, progress, 0),
		defs:   map[string]*topology.Store{},
		parts:  provision.StoreParts(saved.Application, plan),
		stores: map[string]*Store{},
	}
	if err := saved.Verify(e.meter); err != nil {
		e.meter.Close()
		saved.Close()
		return nil, err
	}
	for _, g := range plan.Subtopologies {
		for _, def := range g.Stores {
			e.defs[def.Name] = def
		}
	}
	for _, store := range saved.Stores {
		def := e.defs[store.Name]
		e.stores[store.Name] = &Store{Store: store, kind: store.KindIn(def), editor: e, def: def}
	}
	return e, nil
}

// Stores describes the stores by name. Their files are those of the original.
func (e *Editor) Stores() (stores []savepoint.Store) {
	for _, name := range slices.Sorted(maps.Keys(e.stores)) {
		stores = append(stores, e.stores[name].Store)
	}
	return stores
}

// Saved returns a store that the topology may lack.
func (e *Editor) Saved(name string) (*Store, error) {
	s := e.stores[name]
	switch {
	case e.stores == nil:
		return nil, errClosed
	case s == nil:
		return nil, fmt.Errorf("the savepoint has no store %q, only %q: correct the name, or bootstrap it",
			name, slices.Sorted(maps.Keys(e.stores)))
	case !s.Logged:
		return nil, fmt.Errorf("store %q had no changelog, so the savepoint has none of its rows", name)
	}
	return s, checkKind(name, s.kind)
}

func checkKind(name string, kind topology.StoreKind) error {
	if !kind.Editable {
		return fmt.Errorf("store %q is a %s store, and only key-value, window and session stores can be read or changed", name, kind.Kind)
	}
	return nil
}

// Declared returns a store that the topology has with the same keys and, if asked, values.
func (e *Editor) Declared(name string, sameValues bool) (*Store, error) {
	s, err := e.Saved(name)
	if err != nil {
		return nil, err
	}
	now := e.parts[name]
	switch {
	case s.def == nil:
		return nil, fmt.Errorf("the topology has no store %q, so its serdes are unknown: "+
			"use the topology that made the savepoint, or OldStore", name)
	case s.Kind != now.Kind || s.Shape != now.Shape || s.Keys != now.Keys:
		return nil, fmt.Errorf("store %q was saved as %s, and the topology has %s: "+
			"use the topology that made the savepoint, or drop the store and bootstrap it", name, describe(s.Part()), describe(now))
	case sameValues && s.Values != now.Values:
		return nil, fmt.Errorf("the values of store %q were saved as %s, and the topology has %s: "+
			"use the topology that made the savepoint, or Transform them", name, s.Values, now.Values)
	}
	return s, nil
}

func describe(part meta.Part) string {
	if part.Shape != "" {
		part.Kind += " (" + part.Shape + ")"
	}
	return part.Kind + " with keys of " + part.Keys
}

// Blank returns one of the topology's stores with no rows. It joins the savepoint by [Editor.Add].
func (e *Editor) Blank(name string) (*Store, error) {
	def := e.defs[name]
	switch {
	case e.stores == nil:
		return nil, errClosed
	case def == nil:
		return nil, fmt.Errorf("the topology has no store %q, only %q: correct the name", name, slices.Sorted(maps.Keys(e.defs)))
	case def.Unlogged:
		return nil, fmt.Errorf("store %q has no changelog, so a restore could not fill it", name)
	case savepoint.CustomPlaced(def):
		return nil, fmt.Errorf("a custom partitioner or a foreign-key join places the keys of store %q, so it cannot be bootstrapped: "+
			"deploy it empty, make a savepoint, and put each row in its partition", name)
	}
	return &Store{
		Store: savepoint.NewStore(name, e.parts[name]), kind: def.StoreKind, editor: e, def: def,
	}, cmp.Or(checkKind(name, def.StoreKind), e.checkNoPartials(name))
}

// checkNoPartials guards a change of a store's type. A step that combines has accumulators in its topic too.
func (e *Editor) checkNoPartials(store string) error {
	for _, r := range e.saved.Repartitions {
		if r.Name == store+topology.CombinedSuffix && r.Waiting > 0 {
			return fmt.Errorf("%d partial results of store %q wait in %q, and would not be converted: "+
				"stop the input, let the application catch up, and save again", r.Waiting, store, r.Name)
		}
	}
	return nil
}

// Add puts a store in the savepoint, unless that has rows under the name.
func (e *Editor) Add(s *Store) error {
	if old := e.stores[s.Name]; old != nil && old.Logged {
		return fmt.Errorf("the savepoint already has store %q: change its rows, or drop it first", s.Name)
	}
	e.stores[s.Name] = s
	return nil
}

// Drop leaves a store out of the new savepoint. It stays readable.
func (e *Editor) Drop(name string) error {
	if e.stores[name] == nil {
		_, err := e.Saved(name)
		return err
	}
	delete(e.stores, name)
	return nil
}

func (e *Editor) newTable() (table *savepoint.Table, err error) {
	if e.scratch == nil {
		e.scratchDir, err = os.MkdirTemp("", "millrace-edit-")
		if err != nil {
			return nil, fmt.Errorf("%w: set TMPDIR to a directory with room for the edited stores", err)
		}
		e.scratch = savepoint.NewScratch(e.scratchDir, scratchBudget, nil)
	}
	table, err = e.scratch.Table()
	if err == nil {
		e.tables = append(e.tables, table)
	}
	return table, err
}

func (e *Editor) release(table *savepoint.Table) {
	if i := slices.Index(e.tables, table); i >= 0 {
		e.tables = slices.Delete(e.tables, i, i+1)
		table.Close()
	}
}

// Save writes the savepoint as it now is to a new directory.
func (e *Editor) Save(dir string) (*savepoint.Savepoint, error) {
	if e.stores == nil {
		return nil, errClosed
	}
	w, err := savepoint.NewWriter(dir)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	m := e.saved.Manifest
	m.Created = time.Now().UTC().Truncate(time.Millisecond)
	m.EditedFrom = e.saved.Checksum
	m.Stores = e.Stores()
	m.Repartitions = slices.Clone(m.Repartitions)
	var total int64
	for _, store := range m.Stores {
		total += store.Records()
	}
	e.meter.Begin("save", total)
	for i := range m.Stores {
		if err := e.saveStore(w, &m.Stores[i]); err != nil {
			return nil, err
		}
	}
	for i, r := range m.Repartitions {
		m.Repartitions[i].Files = nil
		for _, file := range r.Files {
			err := w.Write(&m.Repartitions[i].Log, savepoint.Repartitions, r.Name, file.Partition, func(add func(*record.Raw) error) error {
				return e.saved.Each(file, add)
			})
			if err != nil {
				return nil, err
			}
		}
	}
	if err := e.meter.End(); err != nil {
		return nil, err
	}
	return w.Finish(m)
}

func (e *Editor) saveStore(w *savepoint.Writer, into *savepoint.Store) error {
	s := e.stores[into.Name]
	into.Files = nil
	for partition := range s.width() {
		err := w.Write(&into.Log, savepoint.Stores, s.Name, partition, func(add func(*record.Raw) error) error {
			return s.eachIn(partition, func(r *record.Raw) error { return cmp.Or(add(r), e.meter.Add(1)) })
		})
		if err != nil {
			return err
		}
	}
	if s.written {
		e.forgetAges(s.Name)
	}
	return nil
}

// forgetAges makes a store's TTL, if it has one, take the age of every row afresh.
func (e *Editor) forgetAges(store string) {
	for _, positions := range e.saved.Positions() {
		for _, position := range positions {
			for _, name := range operator.IndexedNumbers(store) {
				delete(position.Numbers, name)
			}
		}
	}
}

// Close drops the changes that have not been saved.
func (e *Editor) Close() error {
	for _, table := range e.tables {
		table.Close()
	}
	if e.scratch != nil {
		e.scratch.Close()
	}
	e.stores = nil
	e.tables = nil
	e.scratch = nil
	e.meter.Close()
	e.saved.Close()
	return os.RemoveAll(e.scratchDir)
}
