// Package sketch has accumulators that summarize any number of records in a bounded space.
// They go in any Aggregate, with or without windows. Only programs that import the package
// link its library, github.com/axiomhq/hyperloglog.
package sketch

import (
	"slices"

	"github.com/axiomhq/hyperloglog"
	"github.com/cespare/xxhash/v2"
)

// exactLimit is the most hashes that a Distinct lists.
const exactLimit = 1024

// Distinct estimates how many distinct ids it has been given, in at most 16 KiB. Up to 1,024 ids it
// lists their 64-bit hashes, and is exact unless two of those collide. Beyond that it is a HyperLogLog
// with a standard error of 0.81%.
//
// Its count and its bytes depend only on the set of ids: not on their order, on repeats, or on how
// sketches were merged and restored. The zero value is empty.
type Distinct struct {
	// hashes is sorted. The library has a sparse form of its own, but its bytes, and the moment
	// at which it turns dense, depend on the order of the ids and on calls of Estimate.
	hashes []uint64
	// dense is nil until there are more than exactLimit hashes, and then takes their place.
	dense *hyperloglog.Sketch
}

// NewDistinct returns an empty sketch, for an Aggregate to start from.
func NewDistinct() Distinct { return Distinct{} }

// Add returns the sketch with one more id. Like append, it may change d, so use only the result.
func (d Distinct) Add(id string) Distinct { return d.addHash(xxhash.Sum64String(id)) }

func (d Distinct) addHash(hash uint64) Distinct {
	if d.dense != nil {
		d.dense.InsertHash(hash)
		return d
	}
	at, found := slices.BinarySearch(d.hashes, hash)
	if found {
		return d
	}
	d.hashes = slices.Insert(d.hashes, at, hash)
	if len(d.hashes) > exactLimit {
		return d.toDense()
	}
	return d
}

func (d Distinct) toDense() Distinct {
	if d.dense != nil {
		return d
	}
	dense := hyperloglog.NewNoSparse()
	for _, hash := range d.hashes {
		dense.InsertHash(hash)
	}
	return Distinct{dense: dense}
}

// Merge returns the sketch of the ids of both. Like append, it may change d. It leaves other as it is.
func (d Distinct) Merge(other Distinct) Distinct {
	if other.dense != nil {
		d = d.toDense()
		_ = d.dense.Merge(other.dense) // It fails only for another precision, which UnmarshalBinary refuses.
		return d
	}
	for _, hash := range other.hashes {
		d = d.addHash(hash)
	}
	return d
}

// Count returns the estimate.
func (d Distinct) Count() int64 {
	if d.dense == nil {
		return int64(len(d.hashes))
	}
	return max(int64(d.dense.Estimate()), exactLimit+1)
}

// Clone returns a sketch that shares no memory with d.
func (d Distinct) Clone() Distinct {
	if d.dense != nil {
		return Distinct{dense: d.dense.Clone()}
	}
	return Distinct{hashes: slices.Clone(d.hashes)}
}
