package bytestore

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// scanModel is one store beside a map. Its rows move, die and are dropped in the write buffer, which spills now and then.
type scanModel struct {
	t      *testing.T
	random *rand.Rand
	store  *Store
	rows   map[string]string
}

func (m *scanModel) key() string { return fmt.Sprintf("%03d", m.random.IntN(150)) }

func (m *scanModel) write() {
	key, value := m.key(), strings.Repeat(m.key(), m.random.IntN(60))
	_, present := m.rows[key]
	switch n := m.random.IntN(200); {
	case n == 0:
		to := m.key()
		m.store.DropSpan(Span{From: []byte(key), To: []byte(to)})
		maps.DeleteFunc(m.rows, func(other, _ string) bool { return other >= key && other < to })
		return
	case n < 80:
		must(m.t, m.store.Delete([]byte(key), 1))
		delete(m.rows, key)
		return
	case present:
		must(m.t, m.store.Put([]byte(key), []byte(value), 1))
	default:
		must(m.t, m.store.PutNew([]byte(key), []byte(value), 1))
	}
	m.rows[key] = value
}

// scan checks a random span. Inside, if not nil, runs during the loop.
func (m *scanModel) scan(inside func()) {
	from, to, reverse := m.key(), m.key(), m.random.IntN(2) == 0
	var got, want []string
	for _, key := range slices.Sorted(maps.Keys(m.rows)) {
		if key >= from && key < to {
			want = append(want, key+"="+m.rows[key])
		}
	}
	if reverse {
		slices.Reverse(want)
	}
	for row, err := range m.store.Scan(Span{From: []byte(from), To: []byte(to), Reverse: reverse}) {
		must(m.t, err)
		if inside != nil && m.random.IntN(20) == 0 {
			inside()
		}
		got = append(got, string(row.Key)+"="+string(row.Value))
	}
	wantEqual(m.t, got, want)
}

func TestScansMergeTheWriteBufferWithPebble(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 3))
		state, err := newTestEngine(t, vfs.NewMem()).Open("task", []Spec{{Name: "a"}, {Name: "b"}}, 48<<10)
		must(t, err)
		var models [2]*scanModel
		for i := range models {
			models[i] = &scanModel{t: t, random: random, store: state.Stores()[i], rows: map[string]string{}}
		}
		for range 300 {
			for range random.IntN(30) {
				models[random.IntN(2)].write()
			}
			must(t, state.Commit())
			for range random.IntN(3) {
				models[random.IntN(2)].scan(func() { models[random.IntN(2)].scan(nil) })
			}
		}
		must(t, state.Close())
	}
}

func TestAScanLeavesRowsInTheWriteBuffer(t *testing.T) {
	state := mustOpen(t, newTestEngine(t, vfs.NewMem()), Spec{Name: "rows"})
	defer func() { must(t, state.Close()) }()
	must(t, state.Stores()[0].Put([]byte("k"), []byte("v"), 1))
	must(t, state.Commit())
	wantRows(t, state.Stores()[0], rows{"k": rowText([]byte("v"), 1)})
	wantEqual(t, state.disk.(*writeBuffer).table.rows, 1)
}

// Each commit moves rows that the scan has yet to reach, and some spill the buffer.
func TestAScanOutlastsCommits(t *testing.T) {
	const keys = 200
	for _, reverse := range []bool{false, true} {
		state, err := newTestEngine(t, vfs.NewMem()).Open("task", []Spec{{Name: "rows"}}, 48<<10)
		must(t, err)
		store := state.Stores()[0]
		var got, want []string
		for i := range keys {
			want = append(want, fmt.Sprintf("%03d", i))
			must(t, store.Put([]byte(want[i]), nil, 1))
		}
		must(t, state.Commit())
		for row, err := range store.ScanCommitted(Span{Reverse: reverse}) {
			must(t, err)
			got = append(got, string(row.Key))
			must(t, store.Put([]byte(want[len(got)*7%keys]), make([]byte, 500), 2))
			must(t, state.Commit())
		}
		if reverse {
			slices.Reverse(got)
		}
		wantEqual(t, got, want)
		must(t, state.Close())
	}
}
