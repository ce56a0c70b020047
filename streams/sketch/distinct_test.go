package sketch_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams/sketch"
)

// numbers returns the sketch of the ids from "0" up to size.
func numbers(size int) (d sketch.Distinct) {
	for i := range size {
		d = d.Add(strconv.Itoa(i))
	}
	return d
}

func bytesOf(t *testing.T, d sketch.Distinct) []byte {
	t.Helper()
	data, err := d.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func restored(t *testing.T, s serde.Serde[sketch.Distinct], d sketch.Distinct) sketch.Distinct {
	t.Helper()
	data, err := s.Encode(serde.Context{}, nil, d)
	if err == nil {
		d, err = s.Decode(serde.Context{}, data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOnlyTheSetOfIDsMatters(t *testing.T) {
	serdes := []serde.Serde[sketch.Distinct]{sketch.DistinctSerde(), serde.JSON[sketch.Distinct]()}
	for _, size := range []int{0, 1, 1023, 1024, 1025, 2500, 20_000} {
		whole := numbers(size)
		for seed := range uint64(4) {
			random := rand.New(rand.NewPCG(seed, 0))
			var parts [3]sketch.Distinct
			for _, id := range append(random.Perm(size), random.Perm(size/2)...) {
				// The first part gets few ids, so that a list is also merged with a dense sketch.
				part := &parts[min(random.IntN(30), 1+random.IntN(2))]
				*part = part.Add(strconv.Itoa(id))
				if random.IntN(1+size/4) == 0 {
					part.Count()
					*part = restored(t, serdes[seed%2], *part)
				}
			}
			merged := sketch.NewDistinct()
			for _, i := range random.Perm(len(parts)) {
				merged = merged.Merge(parts[i])
			}
			if merged.Count() != whole.Count() || !bytes.Equal(bytesOf(t, merged), bytesOf(t, whole)) {
				t.Errorf("%d ids, seed %d: the sketch differs, with a count of %d for %d", size, seed, merged.Count(), whole.Count())
			}
		}
	}
}

func TestCountsAreExactAndThenWithinThreeStandardErrors(t *testing.T) {
	var d sketch.Distinct
	next := 1
	for size := 1; size <= 2_000_000; size++ {
		d = d.Add(strconv.Itoa(size))
		if size < next {
			continue
		}
		next += 1 + next/4
		allowed := 3 * 0.0081 * float64(size)
		if size <= 1024 {
			allowed = 0
		}
		if math.Abs(float64(d.Count()-int64(size))) > allowed {
			t.Errorf("%d ids count as %d", size, d.Count())
		}
	}
}

func TestClonesAndMergedSketchesShareNothing(t *testing.T) {
	for _, size := range []int{5, 2000} {
		original := numbers(size)
		before := bytesOf(t, original)
		for _, other := range []sketch.Distinct{original.Clone(), sketch.NewDistinct().Merge(original)} {
			for i := range 100 {
				other = other.Add(fmt.Sprint("new", i))
			}
		}
		if !bytes.Equal(bytesOf(t, original), before) {
			t.Errorf("the sketch of %d ids has changed with its copy", size)
		}
	}
}

// These bytes are stored formats, and pin the hash and the library's layout. Never change them.
func TestStoredBytes(t *testing.T) {
	// The published XXH64 of "a", and of the empty string.
	const list = "\x01" + "\xd2\x4e\xc4\xf1\xa9\x8c\x6e\x5b" + "\xef\x46\xdb\x37\x51\xd8\xe9\x99"
	small := sketch.NewDistinct().Add("").Add("a")
	if got := bytesOf(t, small); string(got) != list {
		t.Errorf("the list is %q, want %q", got, list)
	}
	const text = `{"count":2,"sketch":"AdJOxPGpjG5b70bbN1HY6Zk="}`
	if got, err := small.MarshalJSON(); string(got) != text || err != nil {
		t.Errorf("the JSON is %s, %v; want %s", got, err, text)
	}
	large := numbers(5000)
	got := bytesOf(t, large)
	const dense = "02020e000000004000 16393 2dbea9c5b8412d33c891da87060aeda9ba322608ab6bf7e832c39f44ff4d3465 4983"
	if summary := fmt.Sprintf("%x %d %x %d", got[:9], len(got), sha256.Sum256(got), large.Count()); summary != dense {
		t.Errorf("the header, size, checksum and count are\n%s, want\n%s", summary, dense)
	}
}

func TestOtherBytesAreRefused(t *testing.T) {
	dense, hash := string(bytesOf(t, numbers(2000))), strings.Repeat("\x07", 8)
	for name, data := range map[string]string{
		"empty": "", "unknown form": "\x03", "part of a hash": "\x01\x07", "a repeat": "\x01" + hash + hash,
		"cut short": dense[:100], "another precision": "\x02\x02\x04\x00\x00\x00\x00\x00\x10" + strings.Repeat("\x00", 16),
	} {
		if _, err := sketch.DistinctSerde().Decode(serde.Context{}, []byte(data)); err == nil {
			t.Errorf("%s: it was read", name)
		}
	}
}
