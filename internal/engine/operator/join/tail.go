package join

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/engine/task"
)

// tail holds copies of a side's latest records by key, so that a search near the
// present needs no scan. The store has every record too.
type tail struct {
	seed           maphash.Seed
	current, older generation
	// limit is the size that the last Trim allowed, and creeps up from there.
	limit int
	// sightings and evicted bound the times of the records that only the store has.
	sightings sightings
	evicted   int64
	// The cell is undone with a failed record and the count is not, which is how the tail knows.
	added *task.Int64State
	count int64
	found []copied
}

// generation is a run of records that are evicted together.
type generation struct {
	// latest holds, by hash of key, one more than the index of the last record.
	latest  map[uint64]int32
	entries []tailEntry
	data    []byte
	newest  int64
}

type tailEntry struct {
	// newest is the latest time of this record and those before it with its hash.
	time, newest           int64
	sequence               uint32
	earlier                int32
	at, keySize, valueSize int32
}

type copied struct {
	value    []byte
	time     int64
	sequence uint32
}

const (
	tailEntryBytes = 64 // with its place in the map
	// fewestEntries keeps a short window from starting a generation with every record.
	fewestEntries = 256
	largestTail   = math.MaxInt32 / 2
)

func newTail(s *task.Step, inherited int64) *tail {
	return &tail{
		seed: maphash.MakeSeed(), limit: largestTail, added: s.LocalInt64(0), evicted: inherited,
		sightings: newSightings(inherited, s.Layout().TaskCount(s.Node.Subtopology)),
	}
}

func (g *generation) size() int { return len(g.data) + tailEntryBytes*len(g.entries) }

func (g *generation) record(e *tailEntry) (key, value []byte) {
	return g.data[e.at:][:e.keySize], g.data[e.at+e.keySize:][:e.valueSize]
}

// add copies a record. Those before horizon have expired.
func (t *tail) add(key, value []byte, time int64, sequence uint32, horizon int64) {
	t.catchUndo()
	g := &t.current
	if g.size() > t.limit/2 {
		t.rotate()
		t.limit = min(t.limit+t.limit/8+tailEntryBytes, largestTail) // Trim says so again if there is no room.
	} else if len(g.entries) >= fewestEntries && (len(t.older.entries) == 0 || t.older.newest < horizon) {
		t.rotate()
	}
	if g.latest == nil {
		g.latest = map[uint64]int32{}
	}
	hash := maphash.Bytes(t.seed, key)
	e := tailEntry{
		time:      time,
		newest:    time,
		sequence:  sequence,
		earlier:   g.latest[hash],
		at:        int32(len(g.data)),
		keySize:   int32(len(key)),
		valueSize: int32(len(value)),
	}
	if e.earlier != 0 {
		e.newest = max(time, g.entries[e.earlier-1].newest)
	}
	g.entries = append(g.entries, e)
	g.data = append(append(g.data, key...), value...)
	g.newest = max(g.newest, time)
	g.latest[hash] = int32(len(g.entries))
	t.count++
	t.added.Set(t.count)
}

// rotate evicts the older generation.
func (t *tail) rotate() {
	g := &t.older
	for i := range g.entries {
		key, _ := g.record(&g.entries[i])
		t.sightings.note(key, g.entries[i].time)
		t.evicted = max(t.evicted, g.entries[i].time)
	}
	clear(g.latest)
	emptied := generation{latest: g.latest, entries: g.entries[:0], data: g.data[:0]}
	t.older = t.current
	t.current = emptied
}

func (t *tail) catchUndo() {
	if t.count != t.added.Get() {
		t.rotate()
		t.rotate()
		t.count = t.added.Get()
	}
}

// storedThrough returns a time after which the tail has all of a key's records.
func (t *tail) storedThrough(key []byte) int64 {
	t.catchUndo()
	return min(t.evicted, t.sightings.newest(key))
}

// search returns a key's records from first to last in the store's order. They
// are valid until the next call.
func (t *tail) search(key []byte, first, last int64) []copied {
	t.found = t.found[:0]
	hash := maphash.Bytes(t.seed, key)
	for _, g := range [...]*generation{&t.current, &t.older} {
		for next := g.latest[hash]; next != 0 && g.entries[next-1].newest >= first; next = g.entries[next-1].earlier {
			e := &g.entries[next-1]
			if stored, value := g.record(e); e.time >= first && e.time <= last && string(stored) == string(key) {
				t.found = append(t.found, copied{value: value, time: e.time, sequence: e.sequence})
			}
		}
	}
	slices.SortFunc(t.found, func(a, b copied) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.sequence, b.sequence)) })
	return t.found
}

// Flush implements store.Cache, as do the methods below.
func (*tail) Flush() error { return nil }

func (*tail) Dirty() (rows, bytes int) { return 0, 0 }

func (t *tail) Size() int {
	return cap(t.current.data) + cap(t.older.data) + tailEntryBytes*(cap(t.current.entries)+cap(t.older.entries))
}

func (t *tail) Trim(size int) {
	// Slices keep up to a quarter of their size spare.
	for t.limit = min(size*4/5, largestTail); t.Size() > size; {
		t.rotate()
		t.current = generation{}
		t.found = nil
	}
}
