package snapshot

import (
	"context"
	"time"
)

// Collect deletes old snapshots, and the parts that only they or failed uploads had. It keeps the two
// newest, and any that was the newest less than grace before the last was published, which may be being downloaded.
func (a *Archive) Collect(ctx context.Context, grace time.Duration) error {
	entries, err := a.Manifests(ctx)
	if err != nil {
		return err
	}
	kept := entries[:countKept(entries, grace)]
	if len(kept) == len(entries) {
		return nil
	}
	garbage, err := a.garbage(ctx, kept)
	if IsUnusable(err) {
		return nil // What a manifest names is not known, so all stays until that one is old in its turn.
	} else if err != nil {
		return err
	}
	var old []Name
	for _, entry := range entries[len(kept):] {
		old = append(old, entry.Name)
	}
	// The manifests go first, so that a collection which is cut short leaves no snapshot with parts missing.
	if err := a.deleteAll(ctx, manifestsDir, old); err != nil {
		return err
	}
	return a.deleteAll(ctx, partsDir, garbage)
}

// countKept takes entries newest first. Those with one sequence number are kept or deleted together.
func countKept(entries []Entry, grace time.Duration) int {
	sequences := 1
	for i := 1; i < len(entries); i++ {
		if entries[i].Sequence == entries[i-1].Sequence {
			continue
		}
		sequences++
		if sequences > 2 && entries[0].Published.Sub(entries[i-1].Published) >= grace {
			return i
		}
	}
	return len(entries)
}

// garbage follows the third of the package's rules.
func (a *Archive) garbage(ctx context.Context, kept []Entry) (garbage []Name, _ error) {
	stored, err := a.storedParts(ctx)
	if err != nil {
		return nil, err
	}
	for _, entry := range kept {
		m, err := a.Read(ctx, entry.Name)
		if err != nil {
			return nil, err
		}
		for part := range m.parts() {
			delete(stored, part.Name)
		}
	}
	for name := range stored {
		if name.Sequence < kept[len(kept)-1].Sequence {
			garbage = append(garbage, name)
		}
	}
	return garbage, nil
}
