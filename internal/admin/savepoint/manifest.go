// Package savepoint reads and writes savepoints: an application's state at one
// moment, in a directory or a bucket. The format is in docs/internals/formats.md. Packages transfer
// and edit build on it, and streams/admin calls it to inspect and list savepoints.
package savepoint

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/topology"
)

// Format is the version that this release writes, and the newest that it reads.
const Format = 1

const (
	manifestFile = "manifest.json"
	maxManifest  = 256 << 20
)

// ErrDamaged marks a savepoint that is unfinished, cut short or altered.
var ErrDamaged = errors.New("the savepoint is damaged")

func damaged(path, format string, args ...any) error {
	return fmt.Errorf("%w: %q %s: use another copy, or create a new one", ErrDamaged, path, fmt.Sprintf(format, args...))
}

// Manifest describes all that a savepoint holds.
type Manifest struct {
	Application string    `json:"application"`
	Cluster     string    `json:"cluster"`
	Created     time.Time `json:"created"`
	// EditedFrom is the checksum of the savepoint of which this is an edit.
	EditedFrom string `json:"editedFrom,omitempty"`
	// Live says that it was cut from an application that might be running. HeldMillis is how long that held its input back.
	Live       bool  `json:"live,omitzero"`
	HeldMillis int64 `json:"heldMillis,omitzero"`
	// Redrives tells a cut-over whether the application has been fed dead letters since.
	Redrives meta.RedriveMark `json:"redrives,omitzero"`

	Inputs       []Input       `json:"inputs"`
	Repartitions []Repartition `json:"repartitions"`
	Stores       []Store       `json:"stores"`
}

// Input is a user's topic in which the group had offsets.
type Input struct {
	Topic      string     `json:"topic"`
	ID         string     `json:"id"`
	Partitions int32      `json:"partitions"`
	Positions  []Position `json:"positions"`
}

// Position is a committed offset with its metadata.
type Position struct {
	Partition int32 `json:"partition"`
	// Offset is zero in a repartition topic, whose saved records are the unread ones.
	Offset int64 `json:"offset"`
	// LeaderEpoch is that of the record before Offset, in an input, if the commit had it.
	LeaderEpoch record.LeaderEpoch `json:"leaderEpoch,omitzero"`
	Time        int64              `json:"time"`
	// Numbers are the task's committed clocks and counters.
	Numbers map[string]int64 `json:"cells,omitempty"`
}

// Repartition is a repartition topic with its unread records.
type Repartition struct {
	// Name leaves out the application id.
	Name string `json:"name"`
	// Sink is set for a topic that feeds a sink outside Kafka, and says how far it had.
	Sink      *topology.SinkOrigin `json:"sink,omitzero"`
	Positions []Position           `json:"positions"`
	// Waiting counts the records that are not watermark records.
	Waiting int64 `json:"waiting"`
	Log
}

// Store is a store with its rows, as its changelog spells them, sorted by key.
type Store struct {
	Name   string   `json:"name"`
	Kind   string   `json:"kind"`
	Shape  string   `json:"shape,omitempty"`
	Keys   string   `json:"keys"`
	Values string   `json:"values"`
	Inputs []string `json:"inputs"`
	// Logged is false for a store with no changelog, whose rows are not saved.
	Logged bool `json:"logged"`
	Log
}

// NewStore returns a store with no rows.
func NewStore(name string, part meta.Part) Store {
	return Store{
		Name:   name,
		Kind:   part.Kind,
		Shape:  part.Shape,
		Keys:   part.Keys,
		Values: part.Values,
		Inputs: part.Inputs,
		Logged: part.Logged,
	}
}

// Part describes the store as the meta topic does.
func (s Store) Part() meta.Part {
	return meta.Part{Kind: s.Kind, Shape: s.Shape, Keys: s.Keys, Values: s.Values, Inputs: s.Inputs, Logged: s.Logged, Tasks: s.Partitions}
}

// Log is the records of one topic.
type Log struct {
	// Partitions is zero for a bootstrapped store, whose rows a restore places.
	Partitions int32 `json:"partitions"`
	// Files has an entry for each partition that is not empty.
	Files []File `json:"files"`
}

// Records counts the records of all partitions.
func (l Log) Records() (count int64) {
	for _, file := range l.Files {
		count += file.Records
	}
	return count
}

// File is the records of one partition.
type File struct {
	Path      string `json:"path"`
	Partition int32  `json:"partition"`
	Records   int64  `json:"records"`
	// Largest is the size in Kafka of the largest record.
	Largest int    `json:"largest"`
	Bytes   int64  `json:"bytes"`
	SHA256  string `json:"sha256"`
}

// Store finds a store by name.
func (m *Manifest) Store(name string) (Store, bool) {
	if i := slices.IndexFunc(m.Stores, func(s Store) bool { return s.Name == name }); i >= 0 {
		return m.Stores[i], true
	}
	return Store{}, false
}

// RepartitionTopic returns the name that a repartition topic had.
func (m *Manifest) RepartitionTopic(r Repartition) string {
	return topology.RepartitionTopic(m.Application, &topology.Repartition{Name: r.Name})
}

// Positions returns those in each topic, by the name that the topic had.
func (m *Manifest) Positions() map[string][]Position {
	all := map[string][]Position{}
	for _, input := range m.Inputs {
		all[input.Topic] = input.Positions
	}
	for _, r := range m.Repartitions {
		all[m.RepartitionTopic(r)] = r.Positions
	}
	return all
}

// StreamTime returns the latest timestamp that was processed, or [record.NoTime].
func (m *Manifest) StreamTime() int64 {
	latest := int64(record.NoTime)
	for _, positions := range m.Positions() {
		for _, position := range positions {
			latest = max(latest, position.Time)
		}
	}
	return latest
}

func (m *Manifest) logs() (logs []Log) {
	for _, s := range m.Stores {
		logs = append(logs, s.Log)
	}
	for _, r := range m.Repartitions {
		logs = append(logs, r.Log)
	}
	return logs
}

type envelope struct {
	Format    int            `json:"format"`
	SHA256    string         `json:"sha256"`
	Savepoint jsontext.Value `json:"savepoint"`
}

// checksum passes over white space, which a checkout or a printer may change.
func checksum(value jsontext.Value) (string, error) {
	value = value.Clone()
	err := value.Compact()
	return fmt.Sprintf("%x", sha256.Sum256(value)), err
}

func (m *Manifest) encode() (data []byte, sum string, err error) {
	body, err := json.Marshal(m, json.Deterministic(true))
	if err == nil {
		sum, err = checksum(body)
	}
	if err == nil {
		data, err = json.Marshal(envelope{Format: Format, SHA256: sum, Savepoint: body}, jsontext.WithIndent("  "))
	}
	return append(data, '\n'), sum, err
}

// Savepoint is a savepoint whose manifest has been read.
type Savepoint struct {
	Manifest
	Location Location
	// Checksum covers the manifest, and so every file.
	Checksum string

	// download has the files of a savepoint in a bucket, once it has been verified.
	download *download
}

// Open reads the manifest of a savepoint in a directory. [Savepoint.Verify] checks the rest.
func Open(dir string) (*Savepoint, error) {
	data, err := readManifest(filepath.Join(dir, manifestFile))
	if errors.Is(err, fs.ErrNotExist) && unfinished(dir) {
		return nil, damaged(dir, "was never finished")
	} else if err != nil {
		return nil, fmt.Errorf("%q is not a savepoint: %w: name the directory that holds %s", dir, err, manifestFile)
	}
	return decodeManifest(Location{name: dir}, data)
}

func decodeManifest(at Location, data []byte) (*Savepoint, error) {
	path := at.Child(manifestFile).String()
	var e envelope
	err := json.Unmarshal(data, &e)
	if e.Format > Format {
		return nil, fmt.Errorf("savepoint %q has format %d, and this release reads %d: use the release that wrote it, or a later one",
			at, e.Format, Format)
	} else if err != nil || e.Format < 1 {
		return nil, damaged(path, "is cut short, or is not a manifest")
	}
	if sum, err := checksum(e.Savepoint); err != nil || sum != e.SHA256 {
		return nil, damaged(path, "does not match its checksum")
	}
	s := &Savepoint{Location: at, Checksum: e.SHA256}
	if err := errors.Join(json.Unmarshal(e.Savepoint, &s.Manifest), s.checkFiles()); err != nil {
		return nil, damaged(path, "makes no sense (%v)", err)
	}
	return s, nil
}

func readManifest(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxManifest))
}

func (m *Manifest) checkFiles() error {
	for _, log := range m.logs() {
		for _, file := range log.Files {
			if !filepath.IsLocal(file.Path) || file.Partition < 0 || file.Partition >= max(log.Partitions, 1) {
				return fmt.Errorf("it lists %q as partition %d of %d", file.Path, file.Partition, log.Partitions)
			}
		}
	}
	return nil
}

// Verify reads every file. It first downloads those that are in a bucket.
func (s *Savepoint) Verify(meter *operation.Meter) error {
	if err := s.fetch(meter); err != nil {
		return err
	}
	var total int64
	for _, log := range s.logs() {
		total += log.Records()
	}
	meter.Begin("verify", total)
	for _, file := range s.files() {
		if err := s.Each(*file, func(*record.Raw) error { return meter.Add(1) }); err != nil {
			return err
		}
	}
	return meter.End()
}

func (m *Manifest) files() (files []*File) {
	for _, log := range m.logs() {
		for i := range log.Files {
			files = append(files, &log.Files[i])
		}
	}
	return files
}

// Bytes returns the size of all the files.
func (m *Manifest) Bytes() (total int64) {
	for _, file := range m.files() {
		total += file.Bytes
	}
	return total
}
