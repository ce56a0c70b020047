package bytestore

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// FormatVersion is the layout of a task directory; see docs/internals/formats.md.
const FormatVersion = 1

// openFiles bounds the table files that all tasks together keep open.
const openFiles = 1000

// Config sets up an [Engine].
type Config struct {
	// CacheBytes is the block cache that all tasks share. Their memtables, their
	// write buffers and each database's fixed memory are charged to it too.
	CacheBytes int64
	// WriteBytes bounds what all open states together keep outside their files, whatever
	// each was given when it was opened. Zero is no bound.
	WriteBytes int
	// FS is nil for the real disk.
	FS     vfs.FS
	Logger *zap.Logger
	// Tune may change each database's options.
	Tune func(*pebble.Options)
}

// Engine opens task states that share one block cache.
type Engine struct {
	config Config
	blocks *pebble.Cache
	files  *pebble.FileCache
	shares writeShares
}

// NewEngine returns an engine, which must be closed after its states.
func NewEngine(config Config) *Engine {
	if config.FS == nil {
		config.FS = vfs.Default
	}
	if config.Logger == nil {
		config.Logger = zap.NewNop()
	}
	return &Engine{
		config: config,
		shares: writeShares{total: cmp.Or(config.WriteBytes, math.MaxInt), fixedRoom: int(config.CacheBytes / fixedShare)},
		blocks: pebble.NewCache(config.CacheBytes),
		files:  pebble.NewFileCache(min(4, runtime.GOMAXPROCS(0)), openFiles),
	}
}

// Close releases the shared caches.
func (e *Engine) Close() {
	e.files.Unref()
	e.blocks.Unref()
}

// Remove deletes a closed state's directory.
func (e *Engine) Remove(dir string) error { return e.config.FS.RemoveAll(dir) }

// manifest is the one row that describes all others in a directory.
type manifest struct {
	Format     int                   `json:"format"`
	Checkpoint Checkpoint            `json:"proof"`
	Stores     map[string]storeEntry `json:"stores"`
}

type storeEntry struct {
	ID        uint16   `json:"id"`
	Changelog string   `json:"changelog,omitempty"`
	Position  Position `json:"position"`
}

// ErrNewerFormat reports a directory that a later release wrote.
var ErrNewerFormat = errors.New("a newer release of Millrace wrote it")

// Open opens or creates the state in dir, which is untouched if every store is
// in memory. Stores on disk that the specs no longer describe are deleted.
// WriteBytes is its share of the cache for rows that are not yet in files, which shrinks as others open.
func (e *Engine) Open(dir string, specs []Spec, writeBytes int) (*State, error) {
	state := &State{flushedAt: time.Now()}
	for _, spec := range specs {
		state.stores = append(state.stores, newStore(state, spec))
	}
	if !slices.ContainsFunc(specs, func(s Spec) bool { return !s.InMemory }) {
		return state, nil
	}
	shape := e.shares.join(shapeFor(specs, writeBytes))
	d, err := openDisk(dir, e.options(shape), e.config.Logger)
	if err != nil {
		e.shares.leave(shape)
		return nil, err
	}
	state.disk = newWriteBuffer(d, e, shape)
	if err := adoptManifest(state, d); err != nil {
		return nil, errors.Join(err, state.Close())
	}
	return state, nil
}

func adoptManifest(s *State, d *disk) error {
	var saved manifest
	data, err := d.get(diskKey(nil, manifestID, nil))
	if err != nil {
		return err
	}
	if data != nil {
		var version struct {
			Format int `json:"format"`
		}
		if json.Unmarshal(data, &version) == nil && version.Format > FormatVersion {
			return &Error{Dir: d.dir, Err: fmt.Errorf("format %d: %w", version.Format, ErrNewerFormat)}
		}
		if err := json.Unmarshal(data, &saved); err != nil {
			return &Error{Dir: d.dir, Corrupt: true, Err: fmt.Errorf("unreadable manifest: %w", err)}
		}
	}
	s.Checkpoint = saved.Checkpoint
	taken := map[uint16]bool{manifestID: true}
	for _, entry := range saved.Stores {
		taken[entry.ID] = true
	}
	free := uint16(0)
	for _, store := range s.stores {
		if store.InMemory {
			continue
		}
		if entry, ok := saved.Stores[store.Name]; ok && entry.Changelog == store.Changelog {
			store.id = entry.ID
			store.Position = entry.Position
			delete(saved.Stores, store.Name)
			continue
		}
		for taken[free] {
			free++
		}
		store.id = free
		taken[free] = true
	}
	var abandoned []uint16
	for _, entry := range saved.Stores {
		abandoned = append(abandoned, entry.ID)
	}
	return d.drop(abandoned, s.manifest())
}
