package bytestore

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const testMemtable = 256 << 10

func newTestEngine(t *testing.T, fs vfs.FS) *Engine {
	engine := NewEngine(Config{CacheBytes: 1 << 20, FS: fs})
	t.Cleanup(engine.Close)
	return engine
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, engine *Engine, specs ...Spec) *State {
	t.Helper()
	state, err := engine.Open("task", specs, testMemtable)
	must(t, err)
	return state
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

// rows is the model of a store: each key's value and time, as text.
type rows map[string]string

func rowText(value []byte, time int64) string { return fmt.Sprintf("%q@%d", value, time) }

func readAll(s *Store) (rows, error) {
	all := rows{}
	for row, err := range s.Scan(Span{}) {
		if err != nil {
			return nil, err
		}
		all[string(row.Key)] = rowText(row.Value, row.Time)
	}
	return all, nil
}

func wantRows(t *testing.T, s *Store, want rows) {
	t.Helper()
	got, err := readAll(s)
	must(t, err)
	wantEqual(t, got, want)
}

// machine does the same things to two stores of one state and to their models.
type machine struct {
	t                  *testing.T
	random             *rand.Rand
	state              *State
	current, committed [2]rows
	// history holds the models as they were before each uncommitted write.
	history [][2]rows
}

func cloneModels(m [2]rows) [2]rows { return [2]rows{maps.Clone(m[0]), maps.Clone(m[1])} }

// text favours keys that are empty, are prefixes of each other, or end in 0xff.
func (m *machine) text() []byte {
	key := []byte{}
	for range m.random.IntN(4) {
		key = append(key, "\x00a\xff"[m.random.IntN(3)])
	}
	return key
}

func (m *machine) write(i int) {
	m.history = append(m.history, cloneModels(m.current))
	key, value, time := m.text(), m.text(), m.random.Int64N(100)
	if m.random.IntN(3) == 0 {
		must(m.t, m.state.Stores()[i].Delete(key, time))
		delete(m.current[i], string(key))
	} else {
		must(m.t, m.state.Stores()[i].Put(key, value, time))
		m.current[i][string(key)] = rowText(value, time)
	}
	clear(key) // The store must have taken copies.
	clear(value)
}

func (m *machine) get(i int) {
	key := m.text()
	check := func(model rows, row Row, found bool, err error) {
		must(m.t, err)
		if want, ok := model[string(key)]; found != ok || found && (rowText(row.Value, row.Time) != want || row.Value == nil) {
			m.t.Fatalf("key %q: got %v, found %v; want %q", key, row, found, want)
		}
	}
	row, found, err := m.state.Stores()[i].Get(key)
	check(m.current[i], row, found, err)
	row, found, err = m.state.Stores()[i].GetCommitted(key, new([]byte))
	check(m.committed[i], row, found, err)
}

func (m *machine) span() (Span, func(key string) bool) {
	from, to := m.text(), m.text()
	switch m.random.IntN(3) {
	case 0:
		return PrefixSpan(from), func(key string) bool { return strings.HasPrefix(key, string(from)) }
	case 1:
		return Span{From: from}, func(key string) bool { return key >= string(from) }
	default:
		return Span{From: from, To: to}, func(key string) bool { return key >= string(from) && key < string(to) }
	}
}

func (m *machine) scan(i int) {
	span, contains := m.span()
	var got, want []string
	for _, key := range slices.Sorted(maps.Keys(m.current[i])) {
		if contains(key) {
			want = append(want, key+"="+m.current[i][key])
		}
	}
	span.Reverse = m.random.IntN(2) == 0
	if span.Reverse {
		slices.Reverse(want)
	}
	limit := 1 + m.random.IntN(40)
	for row, err := range m.state.Stores()[i].Scan(span) {
		must(m.t, err)
		got = append(got, string(row.Key)+"="+rowText(row.Value, row.Time))
		if len(got) == limit {
			break
		}
		for m.random.IntN(3) == 0 {
			m.write(i)
			m.get(i)
		}
	}
	wantEqual(m.t, got, want[:min(limit, len(want))])
}

func (m *machine) step() {
	i := m.random.IntN(2)
	switch n := m.random.IntN(100); {
	case n < 55:
		m.write(i)
	case n < 70:
		m.get(i)
	case n < 85:
		m.scan(i)
	case n < 93 && len(m.history) > 0:
		mark := max(0, len(m.history)-1-m.random.IntN(5))
		m.state.Undo(mark)
		m.current = m.history[mark]
		m.history = m.history[:mark]
	case n < 95:
		m.state.Discard()
		m.current = cloneModels(m.committed)
		m.history = nil
	default:
		must(m.t, m.state.Commit())
		m.committed = cloneModels(m.current)
		m.history = nil
	}
	if len(m.state.Log()) != len(m.history) || (m.state.LogBytes() == 0) != (len(m.history) == 0) {
		m.t.Fatalf("the log has %d writes of %d bytes, want %d writes", len(m.state.Log()), m.state.LogBytes(), len(m.history))
	}
}

func TestStoresBehaveLikeSortedMaps(t *testing.T) {
	for _, inMemory := range [][2]bool{{true, true}, {false, false}, {true, false}} {
		t.Run(fmt.Sprint("in memory ", inMemory), func(t *testing.T) {
			for seed := range uint64(10) {
				state := mustOpen(t, newTestEngine(t, vfs.NewMem()), Spec{Name: "a", InMemory: inMemory[0]},
					Spec{Name: "b", InMemory: inMemory[1]})
				m := &machine{
					t:         t,
					random:    rand.New(rand.NewPCG(seed, 0)),
					state:     state,
					current:   [2]rows{{}, {}},
					committed: [2]rows{{}, {}},
				}
				for range 1000 {
					m.step()
				}
				wantRows(t, state.Stores()[0], m.current[0])
				wantRows(t, state.Stores()[1], m.current[1])
				must(t, state.Close())
			}
		})
	}
}
