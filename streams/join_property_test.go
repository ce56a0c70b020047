package streams_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// joinUnit is long enough for a few dozen to span several of a store's segments.
const joinUnit = 7000

// joinShape is a stream-stream join, in milliseconds.
type joinShape struct {
	keepLeft, keepRight  bool
	before, after, grace int64
	rekeyed              bool
}

func randomJoinShape(random *rand.Rand) joinShape {
	kind := random.IntN(3)
	return joinShape{keepLeft: kind > 0, keepRight: kind > 1,
		before: joinUnit * random.Int64N(6), after: joinUnit * random.Int64N(6), grace: joinUnit * random.Int64N(4)}
}

func (j joinShape) define(b *streams.Builder) {
	const ms = time.Millisecond
	window := streams.JoinBetween(time.Duration(j.before)*ms, time.Duration(j.after)*ms).WithGrace(time.Duration(j.grace) * ms)
	left, right := b.Stream(joinLeft), b.Stream(joinRight)
	if j.rekeyed {
		byValue := func(_, v string) string { return v[:1] }
		left, right = left.SelectKey(byValue), right.SelectKey(byValue)
	}
	switch {
	case j.keepRight:
		left.OuterJoin("j", right, window, joinEither).To(joinOut)
	case j.keepLeft:
		left.LeftJoin("j", right, window, joinMaybe).To(joinOut)
	default:
		left.Join("j", right, window, joinBoth).To(joinOut)
	}
}

// batch compares every record with every other, with no notion of arrival.
func (j joinShape) batch(inputs []joinInput) (results []string) {
	for _, a := range inputs {
		matched := false
		for _, b := range inputs {
			l, r := a, b
			if a.right {
				l = b
				r = a
			}
			gap := r.Time.Sub(l.Time).Milliseconds()
			if a.right == b.right || a.Value[0] != b.Value[0] || gap < -j.before || gap > j.after {
				continue
			}
			matched = true
			if !a.right {
				results = append(results, fmt.Sprintf("%c=%s+%s@%d", a.Value[0], l.Value, r.Value, l.Time.UnixMilli()+max(gap, 0)))
			}
		}
		if !matched && a.right && j.keepRight {
			results = append(results, fmt.Sprintf("%c=-+%s@%d", a.Value[0], a.Value, a.Time.UnixMilli()))
		} else if !matched && !a.right && j.keepLeft {
			results = append(results, fmt.Sprintf("%c=%s+-@%d", a.Value[0], a.Value, a.Time.UnixMilli()))
		}
	}
	return slices.Sorted(slices.Values(results))
}

// joinInputs are out of order by at most disorder units. A value starts with its key.
func joinInputs(random *rand.Rand, count int, disorder int64) (inputs []joinInput) {
	now := int64(0)
	for i := range count {
		now += random.Int64N(3)
		key := string("abcde"[random.IntN(5)])
		at := joinUnit * max(0, now-random.Int64N(disorder+1))
		inputs = append(inputs, joinInput{right: random.IntN(2) == 0, text: joinRecord(key, fmt.Sprint(key, i), at)})
	}
	return inputs
}

func TestJoinOfStreamsMatchesABatchJoin(t *testing.T) {
	steps := []streams.StepOption{streams.InMemory(), streams.IdleTimeout(time.Minute)}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 2))
		j, run, disorder := randomJoinShape(random), joinRun{steps: steps}, int64(0)
		switch seed % 3 {
		case 0:
			// A grace period covers disorder short of its own length, and of an outer side's reach.
			disorder = max(0, j.grace/joinUnit-1)
			if j.keepLeft {
				disorder = min(disorder, j.after/joinUnit, j.before/joinUnit)
			}
			run.restartEvery = 13
		case 1:
			run.driver = []testutil.DriverOption{testutil.Partitions(3), testutil.CommitEvery(4)}
			run.backlog = 20
		case 2:
			j.rekeyed = true
			run.backlog = 30
			run.restartEvery = 41
			run.driver = []testutil.DriverOption{testutil.Partitions(3), testutil.ShuffleTasks(seed), testutil.CommitEvery(3)}
		}
		inputs := joinInputs(random, 60, disorder)
		for i := 0; j.rekeyed && i < len(inputs); i++ {
			inputs[i].Key = fmt.Sprint(i)
		}
		d := run.play(t, j.define, inputs)
		d.Advance(time.Minute)
		d.Advance(time.Minute)
		if got, want := slices.Sorted(slices.Values(joinResults(d.Read(joinOut)))), j.batch(inputs); !slices.Equal(got, want) {
			t.Fatalf("seed %d, %+v:\n got %v\nwant %v", seed, j, got, want)
		}
		equal(t, d.Counts().Dropped, nil)
		d.Close()
	}
}

// joinSameInEveryRun checks that nothing about how a topology runs changes its records.
func joinSameInEveryRun(t *testing.T, define func(*streams.Builder), inputs []joinInput) {
	t.Helper()
	base := joinEveryUpdate.play(t, define, inputs)
	want := joinResults(base.Read(joinOut))
	if len(want) == 0 {
		t.Fatal("there are no results to compare")
	}
	for how, run := range joinEquivalentRuns {
		d := run.play(t, define, inputs)
		if got := joinResults(d.Read(joinOut)); !slices.Equal(got, want) {
			t.Fatalf("%s:\n got %v\nwant %v", how, got, want)
		}
		equal(t, d.Counts(), base.Counts())
		d.Close()
	}
}

func TestJoinResultsDoNotDependOnStoresCommitsOrRestarts(t *testing.T) {
	for seed := range uint64(9) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 3))
			define := randomJoinShape(random).define
			if seed%3 == 0 {
				define = func(b *streams.Builder) {
					rows := b.Table("rows", joinRight, streams.Versioned(8*joinUnit*time.Millisecond)).Filter(tableEven)
					b.Stream(joinLeft).LeftJoinTable("j", rows, joinMaybe, streams.JoinGrace(3*joinUnit*time.Millisecond)).To(joinOut)
				}
			}
			inputs := joinInputs(random, 80, 14)
			for i := range inputs {
				inputs[i].NullKey, inputs[i].NullValue = random.IntN(15) == 0, random.IntN(15) == 0
			}
			joinSameInEveryRun(t, define, inputs)
		})
	}
}

func TestJoinGraceGivesTheRowThatHeldAtEachRecordsTime(t *testing.T) {
	const disorder = 4
	define := func(b *streams.Builder) {
		rows := b.Table("rows", joinRight, streams.Versioned(time.Hour))
		b.Stream(joinLeft).LeftJoinTable("j", rows, joinMaybe, streams.JoinGrace((disorder+1)*joinUnit*time.Millisecond)).To(joinOut)
	}
	for seed := range uint64(50) {
		inputs := joinInputs(rand.New(rand.NewPCG(seed, 4)), 60, disorder)
		d := joinRun{steps: []streams.StepOption{streams.InMemory(), streams.IdleTimeout(time.Minute)}, restartEvery: 19}.play(t,
			define, inputs)
		d.Advance(time.Minute)
		rank := map[bool]int{true: 0, false: 1}
		slices.SortStableFunc(inputs, func(a, b joinInput) int {
			return cmp.Or(a.Time.Compare(b.Time), rank[a.right]-rank[b.right], cmp.Compare(a.Key, b.Key))
		})
		var want []string
		rows := tableRows{}
		for _, in := range inputs {
			if in.right {
				rows[in.Key] = in.Value
			} else {
				want = append(want, fmt.Sprintf("%s=%s+%s@%d", in.Key, in.Value, cmp.Or(rows[in.Key], "-"), in.Time.UnixMilli()))
			}
		}
		if got := joinResults(d.Read(joinOut)); !slices.Equal(got, want) {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
		d.Close()
	}
}

// The latest records are searched in memory and the rest in the store, wherever the line falls.
func TestJoinFindsPartnersInItsCacheAndItsStoreAlike(t *testing.T) {
	j := joinShape{before: 40 * joinUnit, after: 25 * joinUnit, grace: 11 * joinUnit}
	inputs := joinInputs(rand.New(rand.NewPCG(1, 5)), 1500, 10)
	var first []string
	for _, cache := range []int{0, 1500, 6000, 1 << 20} {
		run := joinRun{
			steps:        []streams.StepOption{streams.InMemory()},
			restartEvery: 1300,
			driver:       []testutil.DriverOption{testutil.CacheBytes(cache)},
		}
		got := joinResults(run.play(t, j.define, inputs).Read(joinOut))
		if first == nil {
			first = got
			equal(t, slices.Sorted(slices.Values(got)), j.batch(inputs))
		}
		equal(t, got, first)
	}
}

func TestJoinForgetsARecordThatFailsAfterItWasStored(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	left := b.Stream(joinLeft)
	left.Join("j", b.Stream(joinRight), streams.JoinWithin(time.Second), joinBoth).To(joinOut)
	left.ForEach(func(_, value string) {
		if value == "bad" {
			panic(value)
		}
	})
	d := drive(t, b, testutil.CommitEvery(10))
	d.PipeRecords(joinLeft, joinRecord("k", "A", 1), joinRecord("k", "bad", 2), joinRecord("k", "B", 3))
	d.PipeRecords(joinRight, joinRecord("k", "X", 4))
	d.Commit()
	wantRead(t, d, joinOut, "k=A+X", "k=B+X")
}
