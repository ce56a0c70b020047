package storequery

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
)

const (
	// MaxHold is the longest that a task holds a request for its row to change. It is well within the timeout between
	// instances, and it bounds how late a change is seen that no commit makes, such as the end of a TTL.
	MaxHold = time.Second
	// waitPause is the least time between two reads of one wait. It paces those that no task holds.
	waitPause = 50 * time.Millisecond
)

// Hold asks the owner of a partition not to answer while a key's row has a revision, for up to so long.
// It saves reads and decides nothing: an owner that is busy, or of an earlier release, answers at once.
type Hold struct {
	Revision string `json:"revision"`
	Millis   int64  `json:"millis"`
}

// Revision names what a read of one key has found: its value and timestamp, or that it has no row.
// It is made from the stored bytes alone, so every copy of the row gives the same one.
func Revision(rows []Row) string {
	hash := sha256.New()
	for _, row := range rows {
		hash.Write(binary.BigEndian.AppendUint64(nil, uint64(row.Time)))
		hash.Write(row.Value)
	}
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:18])
}

// revisionOf is [Revision] for what a get has gathered, which is at most one row.
func revisionOf(rows []found) string {
	if len(rows) == 0 {
		return Revision(nil)
	}
	return Revision([]Row{rows[0].Row})
}

// Wait runs a query for the current row of one key until its revision is not seen, or the timeout has passed.
// It waits out a partition that is unavailable, and returns the outcome of its last read.
//
// Nothing is registered with an owner, so nothing is lost with one: each read compares the row afresh.
func (c *Client) Wait(ctx context.Context, s *Store, q Query, seen string, timeout time.Duration) (Page, error) {
	if q.Staleness != 0 {
		return Page{}, Invalid("a wait takes no MaxStaleness, as a standby's older row would pass for a change: leave the option out")
	}
	deadline := time.Now().Add(timeout)
	for {
		began := time.Now()
		q.hold = &Hold{Revision: seen, Millis: max(min(deadline.Sub(began), MaxHold), 0).Milliseconds()}
		page, err := c.Run(ctx, s, q)
		_, unavailable := errors.AsType[*UnavailableError](err)
		waiting := unavailable || err == nil && page.Revision == seen
		if !waiting || !time.Now().Before(deadline) {
			return page, err
		}
		if !wake.Sleep(ctx, min(waitPause-time.Since(began), time.Until(deadline))) {
			return Page{}, ctx.Err()
		}
	}
}

// canHold reports whether one partition alone decides if a key's row has changed.
func (g *scatterGather) canHold(hold *Hold) bool {
	if hold == nil || hold.Millis == 0 || len(g.partitions) > 1 {
		return false
	}
	// The first row of such a key may arrive in any partition.
	return g.request.Partitions == 1 || !g.store.mayBeMisplaced() || hold.Revision != Revision(nil)
}
