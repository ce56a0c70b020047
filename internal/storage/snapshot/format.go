// Package snapshot keeps copies of a task's database files in a bucket. It moves bytes, and proves that they
// arrive whole. Whether a snapshot may be used is for package recovery to say, as it does of local files.
//
// A snapshot is a manifest, which lists files as parts. Each manifest and part is an object that is named by a
// sequence number and its SHA-256, and never changes. The manifest is written last. Three rules make collection safe
// with no lock and no clock, even while a deposed owner still uploads or collects:
//
//  1. An upload's sequence number is above that of every manifest that it found at its start.
//  2. It names only parts of its own number, and those of the newest manifest that it found.
//  3. A collection keeps the manifests of at least the two highest numbers. It deletes only the parts
//     that are numbered below all that it keeps, and that none of those names.
//
// So an upload can lose a part only if a snapshot with a higher number has already been published.
//
// The runtime and package admin call it.
package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/storage/bytestore"
)

// FormatVersion is the layout of a manifest; see docs/internals/formats.md.
const FormatVersion = 1

const (
	manifestsDir = "manifests/"
	partsDir     = "parts/"
	// largestManifest is enough for a terabyte in parts of the usual size.
	largestManifest = 64 << 20
)

// Name names a manifest or a part among its task's.
type Name struct {
	// Sequence is that of the upload that wrote the object.
	Sequence int64  `json:"sequence"`
	SHA256   string `json:"sha256"`
}

func (n Name) String() string { return fmt.Sprintf("%010d-%s", n.Sequence, n.SHA256) }

var (
	objectName = regexp.MustCompile(`^(\d{10})-([0-9a-f]{64})$`)
	// fileName keeps a manifest's files inside the directory that they are downloaded to.
	fileName = regexp.MustCompile(`^\w[\w.-]*$`)
)

func parseName(text string) (Name, bool) {
	match := objectName.FindStringSubmatch(text)
	if match == nil {
		return Name{}, false
	}
	sequence, err := strconv.ParseInt(match[1], 10, 64)
	return Name{Sequence: sequence, SHA256: match[2]}, err == nil
}

// Part is a piece of a file.
type Part struct {
	Name
	Size int64 `json:"size"`
	// CRC32C is what a download checks, at a tenth of the cost of the SHA-256.
	CRC32C uint32 `json:"crc32c"`
}

func castagnoli() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) }

// File is one file of a Pebble checkpoint.
type File struct {
	Name  string `json:"name"`
	Parts []Part `json:"parts"`
}

// holdsRows tells Pebble's tables, which never change under one name, from its other files.
func (f File) holdsRows() bool {
	return strings.HasSuffix(f.Name, ".sst") || strings.HasSuffix(f.Name, ".blob")
}

// Manifest describes a snapshot.
type Manifest struct {
	Format int `json:"format"`
	// Taken is when the checkpoint was made, in Unix milliseconds.
	Taken int64 `json:"taken"`
	// State repeats the summary that is inside the files, so that a snapshot can be judged before it is downloaded.
	State bytestore.Summary `json:"state"`
	Files []File            `json:"files"`
}

func (m *Manifest) parts() iter.Seq[Part] {
	return func(yield func(Part) bool) {
		for _, file := range m.Files {
			for _, part := range file.Parts {
				if !yield(part) {
					return
				}
			}
		}
	}
}

// Bytes returns the size of the snapshot's files.
func (m *Manifest) Bytes() (total int64) {
	for part := range m.parts() {
		total += part.Size
	}
	return total
}

// UnusableError says that an object is missing, damaged or of a newer format. The bucket did answer.
type UnusableError struct {
	// Key is the object's in the bucket.
	Key    string
	Reason string
	name   Name
}

func (e *UnusableError) Error() string { return fmt.Sprintf("object %s %s", e.Key, e.Reason) }

// IsUnusable tells an error that is about one snapshot from one that is about the bucket.
func IsUnusable(err error) bool {
	_, unusable := errors.AsType[*UnusableError](err)
	return unusable
}

const (
	reasonMissing = "is missing"
	reasonDamaged = "is damaged: delete it, and the task's owner will upload what it needs again"
)

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (m *Manifest) encode() ([]byte, error) {
	data, err := json.Marshal(m, json.Deterministic(true))
	if len(data) > largestManifest {
		return nil, fmt.Errorf("the manifest takes %d bytes, over the limit of %d: raise the memory budget, "+
			"which makes parts larger, or use more partitions", len(data), largestManifest)
	}
	return data, err
}

// decodeManifest's errors are reasons of an [UnusableError].
func decodeManifest(data []byte) (*Manifest, error) {
	var version struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(data, &version) == nil && version.Format > FormatVersion {
		return nil, fmt.Errorf("has format %d, of a newer release of Millrace", version.Format)
	}
	var m Manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("is not a manifest: %w", err)
	}
	if m.State.Format > bytestore.FormatVersion {
		return nil, fmt.Errorf("holds state of format %d, of a newer release of Millrace", m.State.Format)
	}
	seen := map[string]bool{}
	for _, file := range m.Files {
		if !fileName.MatchString(file.Name) || seen[file.Name] {
			return nil, fmt.Errorf("is not a manifest: it lists the file %q", file.Name)
		}
		seen[file.Name] = true
	}
	for part := range m.parts() {
		if _, valid := parseName(part.String()); !valid || part.Size <= 0 {
			return nil, fmt.Errorf("is not a manifest: it lists the part %q, of %d bytes", part.Name, part.Size)
		}
	}
	return &m, nil
}
