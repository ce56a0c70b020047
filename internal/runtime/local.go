package runtime

import (
	"errors"

	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/statedir"
)

// localState is a process's stores, which outlast its instances. Each part is safe for concurrent use.
type localState struct {
	dir    *statedir.Dir
	engine *bytestore.Engine
	kept   recovery.Kept
}

func openLocalState(config *Config) (*localState, error) {
	dir, err := statedir.Open(config.StateDir, config.ID)
	if err != nil {
		return nil, err
	}
	budget := splitBudget(config.MemoryBytes)
	engine := bytestore.NewEngine(bytestore.Config{
		CacheBytes: int64(budget.pebble), WriteBytes: budget.allWriteBytes(), Logger: config.Logger, Tune: config.Pebble,
	})
	return &localState{dir: dir, engine: engine}, nil
}

// close comes after the last instance has closed.
func (l *localState) close() error {
	err := l.kept.Close()
	l.engine.Close()
	return errors.Join(err, l.dir.Close())
}
