package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/storage/bytestore"
)

// LargestPart keeps a part under the size at which the drivers change to uploads in several steps.
const LargestPart = 4 << 20

// Uploader publishes the checkpoints of one open database. One goroutine at a time may use it.
type Uploader struct {
	archive   *Archive
	partBytes int64
	limiter   *rate.Limiter
	// tables has the parts of the tables that have been read before. A name means the same bytes while the database is open.
	tables map[string][]Part
	// damaged holds objects that a download has found to be so. A listing does not show that.
	damaged map[Name]bool
}

// NewLimiter returns a limit in bytes a second, for uploaders to share. Zero is no limit.
func NewLimiter(perSecond int) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(perSecond), max(perSecond/10, 1))
}

// NewUploader returns an uploader that cuts files into parts of a size.
func NewUploader(archive *Archive, partBytes int, limiter *rate.Limiter) *Uploader {
	return &Uploader{archive: archive, partBytes: int64(partBytes), limiter: limiter, damaged: map[Name]bool{}}
}

// Adopt says that the database has been opened on a snapshot's files, which then need not be read or sent again.
func (u *Uploader) Adopt(m *Manifest) {
	u.tables = map[string][]Part{}
	for _, file := range m.Files {
		if file.holdsRows() {
			u.tables[file.Name] = file.Parts
		}
	}
}

// Distrust takes the error of a download, so that no snapshot from here names the object that it was about.
func (u *Uploader) Distrust(err error) {
	if unusable, found := errors.AsType[*UnusableError](err); found {
		u.damaged[unusable.name] = true
	}
}

// Upload makes the checkpoint in a directory the newest snapshot, and sends only the parts that the bucket lacks.
// If the newest snapshot already has the same tables, it publishes nothing. After an error, the next call
// makes use of the parts that did arrive.
func (u *Uploader) Upload(
	ctx context.Context, dir string, state bytestore.Summary, taken time.Time,
) (_ *Manifest, published bool, _ error) {
	plan, err := u.plan(ctx)
	if err != nil {
		return nil, false, err
	}
	files, err := u.describe(ctx, dir)
	if err != nil {
		return nil, false, err
	}
	m := &Manifest{Format: FormatVersion, Taken: taken.UnixMilli(), State: state, Files: files}
	u.Adopt(m)
	if plan.whole != nil && slices.Equal(tableHashes(plan.whole), tableHashes(m)) {
		return plan.whole, false, nil
	}
	for _, file := range files {
		if err := u.send(ctx, dir, file, plan); err != nil {
			return nil, false, err
		}
	}
	data, err := m.encode()
	if err != nil {
		return nil, false, err
	}
	name := Name{Sequence: plan.sequence, SHA256: hashOf(data)}
	if err := u.archive.put(ctx, manifestsDir, name, bytes.NewReader(data), 0, int64(len(data))); err != nil {
		return nil, false, err
	}
	return m, true, nil
}

// uploadPlan is what an upload has found in the bucket.
type uploadPlan struct {
	sequence int64
	// reusable has the sequence number of each part that the upload may name, by its hash.
	reusable map[string]int64
	// whole is the newest snapshot, unless it lacks a part.
	whole *Manifest
}

// plan follows the first two of the package's rules.
func (u *Uploader) plan(ctx context.Context) (uploadPlan, error) {
	plan := uploadPlan{sequence: 1, reusable: map[string]int64{}}
	entries, err := u.archive.Manifests(ctx)
	if err != nil {
		return plan, err
	}
	stored, err := u.archive.storedParts(ctx)
	if err != nil {
		return plan, err
	}
	if len(entries) > 0 {
		plan.sequence = entries[0].Sequence + 1
		newest, err := u.archive.Read(ctx, entries[0].Name)
		if err == nil {
			u.reuse(&plan, newest, stored)
		} else if !IsUnusable(err) {
			return plan, err
		}
	}
	// An upload that failed has left these.
	for name := range stored {
		if name.Sequence == plan.sequence && !u.damaged[name] {
			plan.reusable[name.SHA256] = name.Sequence
		}
	}
	return plan, nil
}

func (u *Uploader) reuse(plan *uploadPlan, newest *Manifest, stored map[Name]int64) {
	plan.whole = newest
	for part := range newest.parts() {
		if stored[part.Name] == part.Size && !u.damaged[part.Name] {
			plan.reusable[part.SHA256] = part.Sequence
		} else {
			plan.whole = nil
		}
	}
}

func tableHashes(m *Manifest) (hashes []string) {
	for _, file := range m.Files {
		if file.holdsRows() {
			for _, part := range file.Parts {
				hashes = append(hashes, part.SHA256)
			}
		}
	}
	return hashes
}

// describe lists a directory's files, with parts that have no sequence numbers yet.
func (u *Uploader) describe(ctx context.Context, dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	buffer := make([]byte, copyBytes)
	var files []File
	for _, entry := range entries {
		parts, known := u.tables[entry.Name()]
		if !known {
			parts, err = u.cut(ctx, filepath.Join(dir, entry.Name()), buffer)
			if err != nil {
				return nil, err
			}
		}
		files = append(files, File{Name: entry.Name(), Parts: slices.Clone(parts)})
	}
	return files, nil
}

func (u *Uploader) cut(ctx context.Context, path string, buffer []byte) (parts []Part, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for ctx.Err() == nil {
		hash, checksum := sha256.New(), crc32.New(castagnoli())
		size, err := io.CopyBuffer(io.MultiWriter(hash, checksum), io.LimitReader(file, u.partBytes), buffer)
		if err != nil || size == 0 {
			return parts, err
		}
		parts = append(parts, Part{Name: Name{SHA256: hex.EncodeToString(hash.Sum(nil))}, Size: size, CRC32C: checksum.Sum32()})
	}
	return nil, ctx.Err()
}

// send uploads the parts of a file that cannot be reused, and gives every part its sequence number.
func (u *Uploader) send(ctx context.Context, dir string, file File, plan uploadPlan) error {
	content, err := os.Open(filepath.Join(dir, file.Name))
	if err != nil {
		return err
	}
	defer content.Close()
	offset := int64(0)
	for i, part := range file.Parts {
		if _, found := plan.reusable[part.SHA256]; !found {
			if err := u.pace(ctx, int(part.Size)); err != nil {
				return err
			}
			name := Name{Sequence: plan.sequence, SHA256: part.SHA256}
			if err := u.archive.put(ctx, partsDir, name, content, offset, part.Size); err != nil {
				return err
			}
			plan.reusable[part.SHA256] = plan.sequence
		}
		file.Parts[i].Sequence = plan.reusable[part.SHA256]
		offset += part.Size
	}
	return nil
}

// pace waits until so many more bytes are within the limit.
func (u *Uploader) pace(ctx context.Context, size int) error {
	for ; size > 0 && u.limiter.Limit() != rate.Inf; size -= u.limiter.Burst() {
		if err := u.limiter.WaitN(ctx, min(size, u.limiter.Burst())); err != nil {
			return err
		}
	}
	return nil
}
