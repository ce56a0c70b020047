package offsetmeta

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
)

// MaxBytes is the default of the broker's offset.metadata.max.bytes.
const MaxBytes = 4096

const (
	// capacity is what MaxBytes of base64 hold.
	capacity = MaxBytes / 4 * 3
	// shellRoom is always kept free, as a redrive may come at any time.
	shellRoom = 4*entryOverhead + len(StampEntry+RedriveRequestEntry+RedrivePositionEntry+RedriveFedEntry)
	// plainEndSize is the size of a changelog's entry in Java's form, where the topic's id takes 22 characters.
	plainEndSize  = entryOverhead + len(changelogMark) + 22
	packedEndSize = digestSize + fixedSize
	// endsTableOverhead is the rest of the ends' table: its one field, its count of rows, and its column's form.
	endsTableOverhead = 2 + len(changelogMark) + 2 + 1
)

// Pack returns the entries to [Encode] for the numbers of a task that has so many changelogs.
//
// It packs nothing if all fits in Java's form. Otherwise it packs all, unless an instance of
// the release that knows no tables could run the task: what that one needs stays as it reads it.
func Pack(numbers map[string]int64, changelogs int) map[string]int64 {
	if fitsPlain(numbers, changelogs, every) {
		return numbers
	}
	if fitsPlain(numbers, changelogs, inVersion1) {
		mixed := packIf(numbers, func(name string) bool { return !inVersion1(name) })
		if len(encode(0, mixed))+shellRoom <= capacity {
			return mixed
		}
	}
	return packIf(numbers, every)
}

func every(string) bool { return true }

// fitsPlain reports whether the chosen numbers, and all that a shell adds, fit in Java's form.
func fitsPlain(numbers map[string]int64, changelogs int, chosen func(name string) bool) bool {
	size := headerSize + shellRoom + changelogs*plainEndSize
	for name := range numbers {
		if chosen(name) {
			size += entryOverhead + len(name)
		}
	}
	return size <= capacity
}

func packIf(entries map[string]int64, chosen func(name string) bool) map[string]int64 {
	packed := make(map[string]int64, len(entries))
	for name, value := range entries {
		if chosen(name) {
			name = packedName(name)
		}
		// [Check] refuses steps with one digest. Of two changelogs' ends, the lesser holds for both.
		if other, taken := packed[name]; taken {
			value = min(value, other)
		}
		packed[name] = value
	}
	return packed
}

// encodeWithPackedEnds packs the changelogs' ends, and leaves out those for which there is still
// no room. No result depends on them: they only show when a broker has lost committed records.
func encodeWithPackedEnds(partitionTime int64, entries map[string]int64) []byte {
	entries = packIf(entries, isChangelogEntry)
	ends := slices.DeleteFunc(slices.Collect(maps.Keys(entries)), func(name string) bool { return !isChangelogEntry(name) })
	slices.Sort(ends)
	for {
		data := encode(partitionTime, entries)
		excess := len(data) - capacity
		if excess <= 0 || len(ends) == 0 {
			return data
		}
		count := min(excess/packedEndSize+1, len(ends))
		for _, name := range ends[:count] {
			delete(entries, name)
		}
		ends = ends[count:]
	}
}

// Check refuses the numbers of a task unless they fit at every commit, whatever their values.
// There must also be room for the end of every changelog while the steps' values are close.
func Check(numbers map[string]int64, changelogs int) error {
	if fitsPlain(numbers, changelogs, every) {
		return nil
	}
	if err := checkDigests(numbers); err != nil {
		return err
	}
	const overhead = headerSize + shellRoom + len(tablesMarker)
	apart := overhead
	together := overhead + endsTableOverhead + changelogs*packedEndSize
	tables, _ := tabulate(packIf(numbers, every))
	for _, t := range tables {
		apart += t.sizeWith(fixedSize)
		together += t.sizeWith(1)
	}
	if size := max(apart, together); size > capacity {
		return fmt.Errorf("its %d clocks and counters and its %d changelogs can need %d bytes of offset metadata, and brokers allow %d: "+
			"split the sub-topology with Repartition", len(numbers), changelogs, base64.StdEncoding.EncodedLen(size), MaxBytes)
	}
	return nil
}

func checkDigests(numbers map[string]int64) error {
	owners := map[digest]string{}
	for _, name := range slices.Sorted(maps.Keys(numbers)) {
		owner, _ := split(name)
		d := digestOf(owner)
		if other, taken := owners[d]; taken && other != owner {
			return fmt.Errorf("the names %q and %q have the same digest in offset metadata, and would share their clocks: "+
				"rename the newer step", other, owner)
		}
		owners[d] = owner
	}
	return nil
}
