package typedstore_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

var firstSeed = flag.Uint64("seed", 1, "the first seed of the model tests")

const (
	seeds      = 24
	operations = 300
)

var modelKeys = []string{"", "a", "a\x00", "aa", "b", "c"}

// A store copies a value in one of three ways, and the tests have a type for each.
type (
	flat    struct{ N int }
	cloned  struct{ N []int }
	encoded struct{ N []int }
)

func (c cloned) Clone() cloned { return cloned{slices.Clone(c.N)} }

// valueKind makes values that stand for a number, and points to the number in one.
type valueKind[V any] struct {
	of     func(n int) V
	number func(*V) *int
}

var (
	flatValues    = valueKind[flat]{func(n int) flat { return flat{n} }, func(v *flat) *int { return &v.N }}
	clonedValues  = valueKind[cloned]{func(n int) cloned { return cloned{[]int{n}} }, func(v *cloned) *int { return &v.N[0] }}
	encodedValues = valueKind[encoded]{func(n int) encoded { return encoded{[]int{n}} }, func(v *encoded) *int { return &v.N[0] }}
)

// spoil returns a value's number and then overwrites it, which the store must not notice.
func (k valueKind[V]) spoil(v V) int {
	n := *k.number(&v)
	*k.number(&v) = -1
	return n
}

// row is what the models hold.
type row struct {
	N    int
	Time int64
}

func must(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	if reflect.DeepEqual(got, want) {
		return // Much quicker than a diff.
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Helper()
		t.Fatalf("%s: -want +got:\n%s", what, diff)
	}
}

func newState(t *testing.T, keys bytestore.KeyMapping) *bytestore.State {
	engine := bytestore.NewEngine(bytestore.Config{CacheBytes: 1 << 20})
	t.Cleanup(engine.Close)
	state, err := engine.Open("", []bytestore.Spec{{Name: "rows", InMemory: true, Keys: keys}}, 0)
	must(t, err)
	return state
}

func newCache[K, V any](state *bytestore.State, scope *typedstore.Scope, keys serde.Serde[K]) *typedstore.AnyKV {
	entries := typedstore.EntryTypeOf[K, V]()
	return typedstore.NewAnyKV(state.Stores()[0], scope, entries,
		typedstore.NewAnyCodec(entries.Key, keys, serde.Context{}), typedstore.NewAnyCodec(entries.Value, serde.JSON[V](), serde.Context{}))
}

func eachSeed(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	for seed := *firstSeed; seed < *firstSeed+seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 1))) })
	}
}

func eachMode(t *testing.T, name string, test func(t *testing.T, random *rand.Rand, scope *typedstore.Scope)) {
	for mode, writeThrough := range map[string]bool{"cached": false, "write-through": true} {
		t.Run(name+"/"+mode, func(t *testing.T) {
			eachSeed(t, func(t *testing.T, random *rand.Rand) { test(t, random, &typedstore.Scope{WriteThrough: writeThrough}) })
		})
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// kvModel is a key-value store beside the maps that it and its listener must agree with.
type kvModel[K ~string | ~[]byte, V any] struct {
	t        *testing.T
	values   valueKind[V]
	keys     serde.Serde[K]
	state    *bytestore.State
	scope    *typedstore.Scope
	listener typedstore.Listener
	store    *typedstore.KV[K, V]

	rows, forwarded map[string]row
	// due lists the keys whose changes have yet to be forwarded, in the order in which they must be.
	due []string
}

// open starts with an empty cache, so that rows must come from bytes.
func (m *kvModel[K, V]) open() {
	cache := newCache[K, V](m.state, m.scope, m.keys)
	cache.Listen(m.listener)
	m.store = typedstore.ViewKV[K, V](cache)
}

func (m *kvModel[K, V]) receive(rawKey string, c *record.Ref) error {
	key := string(*c.Key.(*K))
	wantEqual(m.t, "the encoded key", rawKey, key)
	if len(m.due) == 0 || m.due[0] != key {
		m.t.Fatalf("key %q was forwarded when %q were due", key, m.due)
	}
	m.due = m.due[1:]
	old, hadOld := m.forwarded[key]
	wantEqual(m.t, "whether there is an old value", c.Old != nil, hadOld && m.listener.Old)
	if c.Old != nil {
		wantEqual(m.t, "the old value", m.values.spoil(*c.Old.(*V)), old.N)
	}
	if c.NullValue {
		delete(m.forwarded, key)
	} else {
		m.forwarded[key] = row{m.values.spoil(*c.Value.(*V)), c.Time}
	}
	return nil
}

func (m *kvModel[K, V]) write(random *rand.Rand, key string, time int64) {
	m.due = append(slices.DeleteFunc(m.due, func(due string) bool { return due == key }), key)
	switch random.IntN(5) {
	case 0:
		must(m.t, m.store.Delete(K(key), time, nil))
		delete(m.rows, key)
	case 1, 2:
		value := m.values.of(random.IntN(1000))
		must(m.t, m.store.Put(K(key), value, time, nil))
		m.rows[key] = row{m.values.spoil(value), time}
	default:
		m.edit(key, time, random.IntN(4) == 0)
	}
	if m.scope.WriteThrough || m.listener.Each {
		wantEqual(m.t, "forwarded rows", m.forwarded, m.rows)
	}
}

// edit removes a row, or adds one to it in place.
func (m *kvModel[K, V]) edit(key string, time int64, remove bool) {
	e, err := m.store.Edit(K(key))
	must(m.t, err)
	want, present := m.rows[key]
	wantEqual(m.t, "whether the edited row is present", e.Present, present)
	value := m.values.of(0)
	if present {
		value = e.Value
		wantEqual(m.t, "the edited row", row{*m.values.number(&value), e.Time}, want)
	}
	if remove {
		must(m.t, m.store.Remove(e, time, nil))
		delete(m.rows, key)
		return
	}
	*m.values.number(&value)++
	must(m.t, m.store.Save(e, value, time, nil))
	m.rows[key] = row{want.N + 1, time}
}

func (m *kvModel[K, V]) get(key string) {
	got, found, err := m.store.Get(K(key))
	must(m.t, err)
	want, present := m.rows[key]
	wantEqual(m.t, "whether the row is found", found, present)
	if found {
		wantEqual(m.t, "the row", row{m.values.spoil(got.Value), got.Time}, want)
	}
}

func (m *kvModel[K, V]) scan(from string, reverse bool) {
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(m.rows)), func(key string) bool { return key < from })
	if reverse {
		slices.Reverse(want)
	}
	var got []string
	for r, err := range m.store.Scan(bytestore.Span{From: []byte(from), Reverse: reverse}) {
		must(m.t, err)
		got = append(got, string(r.Key))
		wantEqual(m.t, "a scanned row", row{m.values.spoil(r.Value), r.Time}, m.rows[string(r.Key)])
	}
	wantEqual(m.t, "scanned keys", got, want)
}

func (m *kvModel[K, V]) commit() {
	must(m.t, m.store.Any().Flush())
	must(m.t, m.state.Commit())
	wantEqual(m.t, "keys still due", m.due, nil)
	wantEqual(m.t, "forwarded rows", m.forwarded, m.rows)
	dirty, _ := m.store.Any().Dirty()
	wantEqual(m.t, "dirty rows", dirty, 0)
}

func testKV[K ~string | ~[]byte, V any](t *testing.T, name string, keys serde.Serde[K], values valueKind[V]) {
	eachMode(t, name, func(t *testing.T, random *rand.Rand, scope *typedstore.Scope) {
		m := &kvModel[K, V]{
			t: t, values: values, keys: keys, state: newState(t, nil), scope: scope, rows: map[string]row{}, forwarded: map[string]row{},
		}
		m.listener = typedstore.Listener{Emit: m.receive, Each: random.IntN(3) == 0, Old: random.IntN(2) == 0}
		m.open()
		for time := range int64(operations) {
			key := pick(random, modelKeys)
			switch random.IntN(16) {
			case 0:
				m.commit()
			case 1:
				m.commit()
				m.store.Any().Trim(0)
				wantEqual(t, "the size of an empty cache", m.store.Any().Size(), 0)
				m.open()
			case 2:
				m.store.Any().Trim(random.IntN(1000))
			case 3, 4:
				m.scan(key, random.IntN(2) == 0)
			case 5, 6, 7:
				m.get(key)
			default:
				m.write(random, key, time)
			}
		}
		m.commit()
		m.open()
		m.scan("", false)
	})
}

func TestKeyValueStoreAgreesWithAMap(t *testing.T) {
	testKV(t, "flat", serde.String(), flatValues)
	testKV(t, "cloned", serde.String(), clonedValues)
	testKV(t, "encoded", serde.String(), encodedValues)
	testKV(t, "byte keys", serde.Bytes(), encodedValues)
}

// windowRow names a row of a window or session store.
type windowRow struct {
	Key string
	typedstore.Window
}

// windowModel is a window or session store beside the map that it must agree with. It is the store's retention.
type windowModel[V any] struct {
	t      *testing.T
	values valueKind[V]
	layout typedstore.WindowLayout
	state  *bytestore.State
	scope  *typedstore.Scope
	store  *typedstore.Windows[string, V]
	floor  int64
	rows   map[windowRow]row
	byKey  bool
}

func (m *windowModel[V]) Floor() int64 { return m.floor }

func (m *windowModel[V]) Admit(place int64) bool { return place >= m.floor }

func (m *windowModel[V]) open() {
	m.store = typedstore.ViewWindows[string, V](typedstore.NewAnyWindows(newCache[string, V](m.state, m.scope, serde.String()), m, m.Floor))
	if m.byKey {
		_, err := m.store.Any().CacheByKey(typedstore.WindowCacheConfig{Rows: typedstore.WindowRowTypeOf[V]()})
		must(m.t, err)
	}
}

func (m *windowModel[V]) place(w windowRow) int64 {
	if m.layout.Sessions {
		return w.End
	}
	return w.Start
}

func (m *windowModel[V]) expire(floor int64) {
	m.floor = floor
	maps.DeleteFunc(m.rows, func(w windowRow, _ row) bool { return m.place(w) < floor })
}

// wantScan checks that a scan yields the rows of a period whose keys are wanted, in order.
func (m *windowModel[V]) wantScan(rows typedstore.Rows, p typedstore.Period, wanted func(key string) bool) {
	var got, want []windowRow
	for w := range m.rows {
		if wanted(w.Key) && m.place(w) >= p.First && w.Start <= p.Last {
			want = append(want, w)
		}
	}
	order := func(w windowRow) string { return fmt.Sprintf("%05d %05d %s", w.End, w.Start, w.Key) }
	slices.SortFunc(want, func(a, b windowRow) int { return strings.Compare(order(a), order(b)) })
	if p.Reverse {
		slices.Reverse(want)
	}
	for r, err := range rows {
		must(m.t, err)
		key, value, err := m.store.Decode(r)
		must(m.t, err)
		w := windowRow{Key: key}
		w.Start, w.End = m.layout.Bounds(r.Key)
		got = append(got, w)
		wantEqual(m.t, "a scanned row", row{m.values.spoil(value), r.Time}, m.rows[w])
	}
	wantEqual(m.t, "scanned windows", got, want)
}

// commit checks that a flush leaves in bytes the rows that have not expired, and no others.
func (m *windowModel[V]) commit() {
	must(m.t, m.store.Any().Flush())
	must(m.t, m.state.Commit())
	all := typedstore.Always()
	m.wantScan(m.state.Stores()[0].ScanCommitted(m.layout.PeriodSpan(all, 0)), all, func(string) bool { return true })
}

func (m *windowModel[V]) step(random *rand.Rand) {
	w := windowRow{Key: pick(random, modelKeys)}
	w.Start = max(0, m.floor-2+random.Int64N(8))
	w.End = w.Start + m.layout.Size
	if m.layout.Sessions {
		w.End += random.Int64N(3)
	}
	period := typedstore.Period{First: w.Start, Last: w.Start + random.Int64N(6), Reverse: random.IntN(2) == 0}
	switch random.IntN(16) {
	case 0:
		m.expire(m.floor + random.Int64N(3))
	case 1:
		m.commit()
	case 2:
		m.commit()
		m.open()
	case 3:
		m.store.Any().Trim(random.IntN(1000))
	case 4:
		m.wantScan(m.store.Any().Scan(period), period, func(string) bool { return true })
	case 5:
		m.wantScan(m.store.ScanKey(w.Key, period), period, func(key string) bool { return key == w.Key })
	case 6, 7:
		must(m.t, m.store.Delete(w.Key, w.Window))
		delete(m.rows, w)
	case 8, 9, 10:
		got, found, err := m.store.Get(w.Key, w.Window)
		must(m.t, err)
		want, present := m.rows[w]
		wantEqual(m.t, "whether the row is found", found, present)
		if found {
			wantEqual(m.t, "the row", row{m.values.spoil(got.Value), got.Time}, want)
		}
	default:
		value := m.values.of(random.IntN(1000))
		must(m.t, m.store.Put(w.Key, w.Window, value))
		if m.place(w) >= m.floor {
			m.rows[w] = row{m.values.spoil(value), m.scope.Time}
		}
	}
}

func testWindows[V any](t *testing.T, name string, layout typedstore.WindowLayout, values valueKind[V]) {
	eachMode(t, name, func(t *testing.T, random *rand.Rand, scope *typedstore.Scope) {
		m := &windowModel[V]{t: t, values: values, layout: layout, state: newState(t, layout), scope: scope, rows: map[windowRow]row{}}
		m.byKey = random.IntN(2) == 0
		m.open()
		for time := range int64(operations) {
			scope.Time = time
			m.step(random)
		}
		m.commit()
	})
}

func TestWindowStoreAgreesWithAMap(t *testing.T) {
	testWindows(t, "windows", typedstore.WindowLayout{Size: 5}, flatValues)
	testWindows(t, "indexed windows", typedstore.WindowLayout{Size: 5, Indexed: true}, clonedValues)
	testWindows(t, "sessions", typedstore.WindowLayout{Sessions: true, Indexed: true}, encodedValues)
}

// number is both a versioned store's clock and its sweep's place.
type number struct{ n int64 }

func (c *number) Get() int64  { return c.n }
func (c *number) Set(n int64) { c.n = n }
func (c *number) Now() int64  { return c.n }

func (c *number) Observe(time int64) int64 {
	c.n = max(c.n, time)
	return c.n
}

// versionsModel has every version that a key has had, by time.
type versionsModel map[int64]typedstore.Version[int]

// at returns the version that held at a time. Before the horizon only the latest can be found.
func (m versionsModel) at(asOf, horizon int64) (v typedstore.Version[int], found bool) {
	for i, time := range slices.Backward(slices.Sorted(maps.Keys(m))) {
		if time <= asOf && (asOf >= horizon || i == len(m)-1) {
			return m[time], !m[time].Deleted
		}
	}
	return v, false
}

// A versioned store has no cache, and so only one mode.
func TestVersionedStoreAgreesWithAMap(t *testing.T) {
	const retention = 20
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		clock := &number{}
		versions := typedstore.NewAnyVersioned(newState(t, nil).Stores()[0],
			typedstore.NewAnyCodec(record.TypeOf[string](), serde.String(), serde.Context{}),
			typedstore.NewAnyCodec(record.TypeOf[encoded](), serde.JSON[encoded](), serde.Context{}), retention)
		versions.SetClock(clock, &number{})
		store := typedstore.ViewVersioned[string, encoded](versions)
		model := map[string]versionsModel{}
		for _, key := range modelKeys {
			model[key] = versionsModel{}
		}
		for n := range operations {
			key, horizon := pick(random, modelKeys), clock.Now()-retention
			time := max(0, horizon-3+random.Int64N(retention+10))
			got, found, err := store.Get(key, time)
			must(t, err)
			want, present := model[key].at(time, horizon)
			wantEqual(t, "whether a version is found", found, present)
			if found {
				wantEqual(t, "the version", row{encodedValues.spoil(got.Value), got.Time}, row{want.Value, want.Time})
			}

			deleted := random.IntN(4) == 0
			_, err = store.Put(key, typedstore.Version[encoded]{
				Stamped: typedstore.Stamped[encoded]{Value: encodedValues.of(n), Time: time}, Deleted: deleted,
			})
			wantEqual(t, "whether the version is too old", errors.Is(err, typedstore.ErrTooOld), time < horizon)
			if time >= horizon {
				must(t, err)
				model[key][time] = typedstore.Version[int]{Stamped: typedstore.Stamped[int]{Value: n, Time: time}, Deleted: deleted}
			}
		}
		got, want := map[string]row{}, map[string]row{}
		for r, err := range store.All(false) {
			must(t, err)
			got[r.Key] = row{encodedValues.spoil(r.Value), r.Time}
		}
		for key, history := range model {
			if latest, found := history.at(clock.Now(), 0); found {
				want[key] = row{latest.Value, latest.Time}
			}
		}
		wantEqual(t, "the latest versions", got, want)
	})
}

func TestViewRefusesOtherTypes(t *testing.T) {
	cache := newCache[string, flat](newState(t, nil), &typedstore.Scope{}, serde.String())
	defer func() {
		wantEqual(t, "the panic", fmt.Sprint(recover()), "it maps string to typedstore_test.flat, not string to int")
	}()
	typedstore.ViewKV[string, int](cache)
}
