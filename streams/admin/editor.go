package admin

import (
	"context"
	"io"

	"github.com/millrace/millrace/internal/admin/savepoint/edit"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
)

// Editor reads and changes the key-value, window and session stores of a savepoint,
// with no broker. The savepoint itself never changes: [Editor.Save] writes a new one.
// Changed stores are kept under the directory for temporary files, so they may be
// larger than memory. One goroutine at a time may use an editor and its stores.
//
// A change is not forwarded: tables and topics downstream learn nothing of it.
type Editor struct{ core *edit.Editor }

// EditSavepoint verifies a savepoint, and opens it until [Editor.Close] or the end of
// ctx. The topology gives the stores' serdes. It is the one that will run next.
func EditSavepoint(ctx context.Context, topo *streams.Topology, dir string, options SavepointOptions) (*Editor, error) {
	if err := (*topology.Handle)(topo).Check(); err != nil {
		return nil, err
	}
	at, err := locate(options.Bucket, dir)
	if err != nil {
		return nil, err
	}
	core, err := edit.Open(ctx, (*topology.Handle)(topo).Plan(), at, reporter(options.Progress))
	if err != nil {
		return nil, err
	}
	return &Editor{core}, nil
}

// Stores lists the stores. Their rows and bytes are those from before any change.
func (e *Editor) Stores() []StoreInfo { return storeInfos(e.core.Stores()) }

// Bootstrap adds one of the topology's stores to the savepoint, empty, to be filled like
// any other. A restore puts each row where records with its key go.
func (e *Editor) Bootstrap(store string) error {
	blank, err := e.core.Blank(store)
	if err != nil {
		return err
	}
	return e.core.Add(blank)
}

// Drop leaves a store of any kind out of the new savepoint. A [SavedStore] that was
// opened before can still be read, to fill its successor.
func (e *Editor) Drop(store string) error { return e.core.Drop(store) }

// Export writes a store's rows as JSON Lines, and counts them. With keys, which are
// JSON, it writes only theirs. The format is in docs/operations/savepoints.md.
func (e *Editor) Export(w io.Writer, store string, keys ...string) (int64, error) {
	return e.core.Export(w, store, keys)
}

// ImportOptions are the settings of [Editor.Import].
type ImportOptions struct {
	// Replace deletes the rows that no line names. The store may then have had other types.
	Replace bool
}

// ImportResult counts the rows that an import has put and deleted.
type ImportResult struct {
	Put     int64 `json:"put"`
	Deleted int64 `json:"deleted"`
}

// Import puts and deletes the rows that JSON Lines name, and bootstraps the store if the
// savepoint lacks it. A bad line is named by its number, and then nothing has changed.
func (e *Editor) Import(r io.Reader, store string, options ImportOptions) (ImportResult, error) {
	counts, err := e.core.Import(r, store, options.Replace)
	return ImportResult(counts), err
}

// Save writes the edited savepoint to a new directory, also if the original is in a bucket.
func (e *Editor) Save(dir string) (*SavepointInfo, error) {
	saved, err := e.core.Save(dir)
	if err != nil {
		return nil, err
	}
	return savepointInfo(saved), nil
}

// Close drops unsaved changes, and deletes the temporary files.
func (e *Editor) Close() error { return e.core.Close() }
