package edit_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// The fixture is of shop on two partitions. It has seen ann at 12:00:00 and 12:01:30,
// bob at 12:00:10 and cy at 12:00:20.
const fixture = "../testdata/format1"

var noon = time.Date(2024, time.March, 14, 12, 0, 0, 0, time.UTC)

type profile struct {
	Name   string `json:"name"`
	Orders int64  `json:"orders"`
}

func shop(t *testing.T, more ...func(streams.GroupedStream[string, string])) *streams.Topology {
	b := streams.NewBuilder()
	b.Use(serde.JSON[profile]())
	in := b.Stream(streams.NewTopic("orders", serde.String(), serde.String()))
	byKey := in.GroupByKey()
	byKey.Count("counts", streams.TTL(time.Hour, streams.EventTime))
	byKey.WindowedBy(streams.TumblingWindows(time.Minute)).Count("minutes", streams.FinalResults(), streams.WindowRetention(time.Hour))
	byKey.SessionedBy(streams.SessionWindows(time.Hour)).Count("visits")
	in.Repartition("again").GroupByKey().Reduce("latest", func(_, value string) string { return value })
	perTask := b.KeyValueStore[string, int64]("per-task")
	in.Process("tally", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		rows := p.KeyValue(perTask)
		return func(context.Context, streams.Record[string, string]) error {
			return rows.Put("all", int64(p.Partition()))
		}, nil
	}, streams.Stores(perTask))
	for _, add := range more {
		add(byKey)
	}
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

func profiles(name string) func(streams.GroupedStream[string, string]) {
	return func(g streams.GroupedStream[string, string]) {
		g.Aggregate(name, func() profile { return profile{} }, func(_, _ string, p profile) profile { return p })
	}
}

func open(t *testing.T, topology *streams.Topology, dir string) *admin.Editor {
	t.Helper()
	e, err := admin.EditSavepoint(t.Context(), topology, dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	t.Cleanup(func() { apptest.Must(t, e.Close()) })
	return e
}

func save(t *testing.T, e *admin.Editor) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "edited")
	_, err := e.Save(dir)
	apptest.Must(t, err)
	return dir
}

func export(t *testing.T, e *admin.Editor, store string, keys ...string) string {
	t.Helper()
	var lines strings.Builder
	_, err := e.Export(&lines, store, keys...)
	apptest.Must(t, err)
	return lines.String()
}

func rows[K, V any](t *testing.T, s *admin.SavedStore[K, V]) string {
	t.Helper()
	var all []string
	for row, err := range s.Scan() {
		apptest.Must(t, err)
		all = append(all, fmt.Sprintf("%v=%v", row.Key, row.Value))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func counts(t *testing.T, e *admin.Editor) *admin.SavedStore[string, int64] {
	t.Helper()
	s, err := e.Store[string, int64]("counts")
	apptest.Must(t, err)
	return s
}

func TestChangesGoToANewSavepointOnly(t *testing.T) {
	e := open(t, shop(t), fixture)
	s := counts(t, e)
	for row, err := range s.Scan() {
		apptest.Must(t, err, s.Put(row.Key, 10*row.Value))
	}
	apptest.Must(t, s.Delete("bob"), s.Delete("nobody"), s.Put("", 4), s.PutAt("dee", 5, noon))
	value, found, err := s.Get("ann")
	apptest.Must(t, err)
	apptest.Equal(t, fmt.Sprint(value, found), "20 true")

	dir := save(t, e)
	edited := open(t, shop(t), dir)
	apptest.Equal(t, rows(t, counts(t, edited)), "=4 ann=20 cy=10 dee=5")
	apptest.Equal(t, export(t, edited, "counts", `"cy"`), `{"key":"cy","value":10,"time":"2024-03-14T12:00:20Z"}`+"\n")
	apptest.Equal(t, export(t, edited, "counts", `""`), `{"key":"","value":4,"time":"2024-03-14T12:01:30Z"}`+"\n")
	apptest.Equal(t, rows(t, counts(t, open(t, shop(t), fixture))), "ann=2 bob=1 cy=1")

	// Without the number, a task gives the new rows their ages.
	for dir, want := range map[string]int64{fixture: 1, dir: 0} {
		saved, err := savepoint.Open(dir)
		apptest.Must(t, err)
		apptest.Equal(t, saved.Inputs[0].Positions[0].Numbers["counts-ttl:event time"], want)
		apptest.Equal(t, saved.Repartitions[0].Records(), 1)
	}
}

func TestALoopMayWriteMoreThanABatch(t *testing.T) {
	s, seen := counts(t, open(t, shop(t), fixture)), 0
	for i := range 30_000 {
		apptest.Must(t, s.Put(fmt.Sprint(i), 1))
	}
	for row, err := range s.Scan() {
		apptest.Must(t, err, s.Put(row.Key, row.Value+1))
		seen++
	}
	value, _, err := s.Get("29999")
	apptest.Must(t, err)
	apptest.Equal(t, []int{seen, int(value)}, []int{30_003, 2})
}

func TestWindowsAndSessionsAreEdited(t *testing.T) {
	e := open(t, shop(t), fixture)
	minutes, err := e.WindowStore[string, int64]("minutes")
	visits, visitsErr := e.WindowStore[string, int64]("visits")
	apptest.Must(t, err, visitsErr)
	at := func(start, end time.Duration) streams.Windowed[string] {
		return streams.Windowed[string]{Key: "ann", Start: noon.Add(start), End: noon.Add(end)}
	}
	apptest.Must(t, minutes.Put(at(time.Minute, 0), 9), visits.Put(at(0, 90*time.Second), 7))
	apptest.Equal(t, export(t, e, "minutes", `"ann"`),
		`{"key":"ann","start":"2024-03-14T12:00:00Z","end":"2024-03-14T12:01:00Z","value":1,"time":"2024-03-14T12:00:00Z"}`+"\n"+
			`{"key":"ann","start":"2024-03-14T12:01:00Z","end":"2024-03-14T12:02:00Z","value":9,"time":"2024-03-14T12:01:30Z"}`+"\n")
	apptest.Equal(t, export(t, e, "visits", `"ann"`),
		`{"key":"ann","start":"2024-03-14T12:00:00Z","end":"2024-03-14T12:01:30Z","value":7,"time":"2024-03-14T12:01:30Z"}`+"\n")
	apptest.WantError(t, minutes.Delete(at(0, 0)), "has emitted the final results")
	apptest.WantError(t, minutes.Put(at(-time.Minute, 0), 1), "has emitted the final results")
	apptest.WantError(t, visits.Put(at(time.Second, 0), 1), "must end between its start")
}

func TestAKeyThatEachTaskHasNeedsAPartition(t *testing.T) {
	e := open(t, shop(t), fixture)
	s, err := e.Store[string, int64]("per-task")
	apptest.Must(t, err)
	apptest.Must(t, s.In(1).Put("all", 1))
	apptest.WantError(t, s.Put("all", 5), "partitions 0 and 1")
	apptest.WantError(t, s.Put("new", 5), "needs a partition")
	apptest.WantError(t, s.In(-1).Put("new", 5), "no partition -1")
	apptest.Must(t, s.In(1).Put("all", 5), s.Delete("nobody"))
	apptest.Equal(t, rows(t, s), "all=0 all=5")

	fresh := open(t, shop(t), fixture)
	_, err = fresh.Import(strings.NewReader(export(t, e, "per-task")), "per-task", admin.ImportOptions{})
	apptest.Must(t, err)
	apptest.Equal(t, export(t, fresh, "per-task"), export(t, e, "per-task"))
}

func TestAStoreIsTransformedWhollyOrNotAtAll(t *testing.T) {
	b := streams.NewBuilder()
	b.Use(serde.JSON[profile]())
	profiles("counts")(b.Stream(streams.NewTopic("orders", serde.String(), serde.String())).GroupByKey())
	next, err := b.Build()
	apptest.Must(t, err)
	e, refusal := open(t, next, fixture), errors.New("not cy")
	_, err = e.Store[string, profile]("counts")
	apptest.WantError(t, err, "were saved as int64", "Transform")
	convert := func(name string, orders int64) (profile, error) {
		if name == "cy" {
			return profile{}, refusal
		}
		return profile{name, orders}, nil
	}
	apptest.WantError(t, e.Transform("counts", serde.Int64(), convert), `the key "cy"`, "not cy")
	refusal = streams.ErrTombstone
	apptest.Must(t, e.Transform("counts", serde.Int64(), convert))
	s, err := open(t, next, save(t, e)).Store[string, profile]("counts")
	apptest.Must(t, err)
	apptest.Equal(t, rows(t, s), "ann={ann 2} bob={bob 1}")
}

func TestAStoreIsBootstrappedFromOneThatIsDropped(t *testing.T) {
	topology := shop(t, profiles("profiles"))
	e := open(t, topology, fixture)
	old, err := e.OldStore("counts", serde.String(), serde.Int64())
	apptest.Must(t, err, e.Drop("counts"), e.Bootstrap("profiles"))
	apptest.WantError(t, e.Bootstrap("profiles"), "already has")
	fresh, err := e.Store[string, profile]("profiles")
	apptest.Must(t, err)
	for row, err := range old.Scan() {
		apptest.Must(t, err, fresh.Put(row.Key, profile{Orders: row.Value}))
	}
	edited := open(t, topology, save(t, e))
	apptest.Equal(t, export(t, edited, "profiles", `"ann"`),
		`{"key":"ann","value":{"name":"","orders":2},"time":"2024-03-14T12:01:30Z"}`+"\n")
	_, err = edited.Store[string, int64]("counts")
	apptest.WantError(t, err, `no store "counts"`)
}

func TestMisuseIsNamed(t *testing.T) {
	e := open(t, shop(t), fixture)
	_, err := e.Store[string, float64]("counts")
	apptest.WantError(t, err, "are of type int64, and not float64")
	_, err = e.Store[string, int64]("minutes")
	apptest.WantError(t, err, "WindowStore")
	_, err = e.Store[string, int64]("counts-ttl")
	apptest.WantError(t, err, "is a ttl store")
	_, err = e.Save(fixture)
	apptest.WantError(t, err, "never overwritten")
	s := counts(t, e)
	apptest.Must(t, s.Put("ann", 1), e.Close())
	apptest.WantError(t, s.Put("ann", 1), "closed")
}

func TestAnExportImportsAsItWas(t *testing.T) {
	e := open(t, shop(t), fixture)
	latest, err := e.Store[string, string]("latest")
	apptest.Must(t, err, latest.Put("\xff", "\xfe"))
	apptest.Equal(t, strings.Contains(export(t, e, "latest"), `{"keyBytes":"/w==","valueBytes":"/g==",`), true)
	for _, store := range []string{"counts", "minutes", "visits", "latest", "per-task"} {
		lines, fresh := export(t, e, store), open(t, shop(t), fixture)
		result, err := fresh.Import(strings.NewReader(lines), store, admin.ImportOptions{Replace: true})
		apptest.Must(t, err)
		apptest.Equal(t, result, admin.ImportResult{Put: int64(strings.Count(lines, "\n"))})
		apptest.Equal(t, export(t, fresh, store), lines)
	}
}

const changes = `{"key":"ann","value":5,"time":"2024-03-14 13:00:00+01:00"}` + "\n" + `{"key":"bob","deleted":true}` + "\n" +
	`{"key":"zoë","value":9007199254740993}` + "\n"

func TestAnImportReadsFilesAsEditorsSaveThem(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(changes)
	apptest.Must(t, err)
	for _, file := range []string{changes, "\ufeff" + changes, strings.ReplaceAll(changes, "\n", "\r\n"),
		"\n" + strings.ReplaceAll(changes, "\n", " \n\t\n"), strings.TrimSpace(changes), wide,
		strings.Replace(changes, "13:00:00+01:00", "17:30:00+0530", 1), strings.Replace(changes, "13:00:00+01:00", "13:00:00.000+01", 1)} {
		e := open(t, shop(t), fixture)
		result, err := e.Import(strings.NewReader(file), "counts", admin.ImportOptions{})
		apptest.Must(t, err)
		apptest.Equal(t, result, admin.ImportResult{Put: 2, Deleted: 1})
		apptest.Equal(t, rows(t, counts(t, e)), "ann=5 cy=1 zoë=9007199254740993")
		apptest.Equal(t, export(t, e, "counts", `"ann"`), `{"key":"ann","value":5,"time":"2024-03-14T12:00:00Z"}`+"\n")
	}
}

func TestReplacingDeletesTheRest(t *testing.T) {
	e := open(t, shop(t), fixture)
	result, err := e.Import(strings.NewReader(changes), "counts", admin.ImportOptions{Replace: true})
	apptest.Must(t, err)
	apptest.Equal(t, result, admin.ImportResult{Put: 2, Deleted: 2})
	apptest.Equal(t, rows(t, counts(t, e)), "ann=5 zoë=9007199254740993")
}

func TestABadImportNamesTheLineAndChangesNothing(t *testing.T) {
	e := open(t, shop(t, profiles("profiles")), fixture)
	for line, want := range map[string]string{
		`{"key":"x","value":1`:                                 "one object a line",
		`{"key":"x","value":1}{"key":"y","value":1}`:           "one object a line",
		`{"key":"x","vaule":1}`:                                "vaule",
		`{"key":"x"}`:                                          `give one of "value"`,
		`{"value":1}`:                                          `give one of "key"`,
		`{"key":7,"value":1}`:                                  "the key",
		"{\"key\":\"\xe9\",\"value\":1}":                       "UTF-8",
		`{"key":"x","value":1.5}`:                              "the value",
		`{"key":"x","value":"1"}`:                              "the value",
		`{"key":"x","value":null}`:                             "null is no int64",
		`{"key":"x","valueBytes":"AQ=="}`:                      "the value",
		`{"key":"x","value":1,"deleted":true}`:                 "has no value",
		`{"key":"x","value":1,"time":"2024-03-14 12:00"}`:      "with its zone",
		`{"key":"x","value":1,"time":"1960-01-01T00:00:00Z"}`:  "before 1970",
		`{"key":"x","value":1,"time":"2300-01-01T00:00:00Z"}`:  "2262",
		`{"key":"x","value":1,"start":"2024-03-14T12:00:00Z"}`: "has no windows",
		`{"key":"x","value":1,"partition":2}`:                  "no partition 2",
		`{"key":"ann","value":1,"partition":1}`:                "belongs in partition 0",
		`{"key":"ann","value":6}`:                              "line 1 has the same key",
	} {
		_, err := e.Import(strings.NewReader(changes+"\n"+line+"\n"), "counts", admin.ImportOptions{Replace: true})
		apptest.WantError(t, err, "line 5: ", want)
	}
	_, err := e.Import(strings.NewReader("\n"), "counts", admin.ImportOptions{Replace: true})
	apptest.WantError(t, err, "no rows")
	apptest.Equal(t, rows(t, counts(t, e)), "ann=2 bob=1 cy=1")
	for value, want := range map[string]string{`{"oders":1}`: "oders", `{"orders":null}`: "cannot be null"} {
		_, err = e.Import(strings.NewReader(`{"key":"ann","value":`+value+`}`), "profiles", admin.ImportOptions{})
		apptest.WantError(t, err, "line 1: ", want)
	}
	apptest.Equal(t, slices.ContainsFunc(e.Stores(), func(s admin.StoreInfo) bool { return s.Name == "profiles" }), false)
}
