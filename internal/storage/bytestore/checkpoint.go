package bytestore

import (
	"encoding/json/v2"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Summary is a database's own record of what its stores reflect. Its JSON is a stored format.
type Summary manifest

// Position returns how far a store has come in its changelog, which is nowhere if the database does not have it.
func (s Summary) Position(spec Spec) Position {
	if entry := s.Stores[spec.Name]; entry.Changelog == spec.Changelog {
		return entry.Position
	}
	return Position{}
}

// Empty reports whether no store reflects any record of a changelog.
func (s Summary) Empty() bool {
	for _, entry := range s.Stores {
		if entry.Position.Offset > 0 {
			return false
		}
	}
	return true
}

// Summary describes the committed rows of the stores on disk.
func (s *State) Summary() Summary { return Summary(s.manifest()) }

// LinkFiles makes a new directory a Pebble checkpoint of the stores on disk, of which there must be some. It holds what a
// crash would leave: the commits up to the last flush. Any goroutine may call it, until Close is called, and the
// state's owner never waits for it. Its failure does not make the state unusable.
func (s *State) LinkFiles(dir string) error {
	// The assertion keeps Pebble's types out of State; see backends.go.
	return s.disk.(interface{ linkFiles(string) error }).linkFiles(dir)
}

func (d *disk) linkFiles(dir string) error {
	var linkErr error
	if err := d.do(func() error {
		linkErr = d.db.Checkpoint(dir)
		return nil
	}); err != nil {
		return err
	}
	return linkErr
}

// Summarize reads the summary of a database that is not open. It adds an empty LOCK file, and changes no other.
func (e *Engine) Summarize(dir string) (Summary, error) {
	options := e.options(shapeFor(nil, 0))
	options.ReadOnly = true
	options.DisableTableStats = true
	latch := newFailureLatch(dir, options, e.config.Logger)
	var summary Summary
	err := latch.do(func() error {
		db, err := pebble.Open(dir, options)
		if err != nil {
			return err
		}
		return errors.Join(checkNoHiddenRows(db), readSummary(db, &summary), db.Close())
	})
	if failure, failed := errors.AsType[*Error](err); failed {
		return Summary{}, failure.Err // The remedies of an Error are for a task's own directory.
	}
	return summary, nil
}

func readSummary(db *pebble.DB, summary *Summary) error {
	data, closer, err := db.Get(diskKey(nil, manifestID, nil))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil // Nothing has been flushed.
	} else if err != nil {
		return err
	}
	if err := errors.Join(json.Unmarshal(data, summary), closer.Close()); err != nil {
		return fmt.Errorf("unreadable manifest: %w", err)
	}
	if summary.Format > FormatVersion {
		return fmt.Errorf("format %d: %w", summary.Format, ErrNewerFormat)
	}
	return nil
}

// Reserve shrinks the block cache, so that memory which is used elsewhere for a while stays inside the budget.
func (e *Engine) Reserve(bytes int) (release func()) { return e.blocks.Reserve(bytes) }
