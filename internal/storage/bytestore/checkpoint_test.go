package bytestore

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestFilesThatAreLinkedDuringCommitsHoldWhatTheirSummarySays(t *testing.T) {
	engine, root := newTestEngine(t, vfs.NewMem()), "checkpoints"
	state := mustOpen(t, engine, logged)
	const batches, batchesPerLink = 200, 10
	due, linked := make(chan int64, batches), make(chan error, 1)
	dir := func(n int64) string { return filepath.Join(root, fmt.Sprint(n)) }
	go func() {
		defer close(linked)
		for n := range due {
			if err := state.LinkFiles(dir(n)); err != nil {
				linked <- err
				return
			}
		}
	}()
	for n := int64(1); n <= batches; n++ {
		must(t, commitBatch(state, n))
		if n%batchesPerLink == 0 {
			due <- n
		}
	}
	close(due)
	must(t, <-linked)
	if err := state.LinkFiles(dir(batches)); err == nil || state.Err() != nil {
		t.Errorf("a link into a directory that exists returned %v, and left the state with %v", err, state.Err())
	}
	must(t, state.Close())

	furthest := int64(0)
	for n := int64(batchesPerLink); n <= batches; n += batchesPerLink {
		summary, err := engine.Summarize(dir(n))
		must(t, err)
		copied, err := engine.Open(dir(n), []Spec{logged}, 1<<20)
		must(t, err)
		wantEqual(t, wantPrefix(t, copied), summary.Position(logged).Offset)
		must(t, copied.Close())
		furthest = max(furthest, summary.Position(logged).Offset)
	}
	if furthest < batches/2 {
		t.Errorf("no checkpoint has more than %d batches", furthest)
	}
}
