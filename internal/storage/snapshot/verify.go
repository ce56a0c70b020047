package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
)

// Checker looks for missing and damaged parts in a task's snapshots. One goroutine at a time may use it.
type Checker struct {
	archive *Archive
	stored  map[Name]int64

	mu sync.Mutex
	// sound holds the parts that have been read, since snapshots share most of theirs.
	sound map[Part]bool
}

// NewChecker lists the parts. It can check the snapshots that were published before that.
func NewChecker(ctx context.Context, archive *Archive) (*Checker, error) {
	stored, err := archive.storedParts(ctx)
	return &Checker{archive: archive, stored: stored, sound: map[Part]bool{}}, err
}

// CheckListed makes sure that each of a snapshot's parts was listed with its size.
func (c *Checker) CheckListed(m *Manifest) error {
	for part := range m.parts() {
		if size, found := c.stored[part.Name]; !found {
			return c.archive.unusable(partsDir, part.Name, reasonMissing)
		} else if size != part.Size {
			return c.archive.unusable(partsDir, part.Name, reasonDamaged)
		}
	}
	return nil
}

// CheckContents reads a snapshot's parts, and checks both of their hashes.
func (c *Checker) CheckContents(ctx context.Context, m *Manifest) error {
	unread := slices.DeleteFunc(slices.Collect(m.parts()), func(part Part) bool { return c.sound[part] })
	return forEach(ctx, unread, func(ctx context.Context, part Part) error {
		_, err := request(ctx, c.archive.bucket, readPatience, func(ctx context.Context, progress func()) (struct{}, error) {
			hash := sha256.New()
			err := c.archive.copyPart(ctx, hash, part, progress)
			if err == nil && hex.EncodeToString(hash.Sum(nil)) != part.SHA256 {
				err = c.archive.unusable(partsDir, part.Name, reasonDamaged)
			}
			return struct{}{}, err
		})
		c.mu.Lock()
		defer c.mu.Unlock()
		c.sound[part] = err == nil
		return err
	})
}
