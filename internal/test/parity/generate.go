package parity

import (
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

const (
	// Of every longEvery cases, the one at firstLong is long.
	firstLong, longEvery = 10, 100
	longEvents           = 400
	// longJoinEvents gives each side of a join enough records to evict some from a cache that has room.
	longJoinEvents = 1600
	ampleCache     = 8 << 20
)

// Generate returns one case of a topology. It depends on nothing but its arguments.
func Generate(t Topology, seed uint64, number int) Case {
	name := fnv.New64a()
	name.Write([]byte(t.Name))
	g := generator{Rand: rand.New(rand.NewPCG(seed, name.Sum64()+uint64(number)))}
	long := number%longEvery == firstLong
	scale := int64(1)
	if long {
		// Spans of a second make a case last minutes, so that whole segments of a store expire.
		scale = pick[int64](g.Rand, 1, 100)
	}
	g.sizes = Sizes{
		Size:  1 + g.Int64N(12*scale),
		Grace: pick(g.Rand, 0, 0, 1, g.Int64N(8*scale), g.Int64N(30*scale)),
		Other: g.Int64N(12 * scale),
	}
	g.sizes.Advance = max(1+g.Int64N(g.sizes.Size), (g.sizes.Size+3)/4)
	g.times = []int64{pick(g.Rand, 0, g.Int64N(30), 1_700_000_000_000+g.Int64N(30))}
	g.disorder = pick(g.Rand, 0, 10, 30, 60)
	g.keys = []string{"a", "b", "aa", ""}[:1+g.IntN(4)]

	c := Case{Topology: t.Name, Seed: seed, Number: number, Sizes: g.sizes, Program: t.programWith(g.sizes), InMemory: g.IntN(2) == 0}
	events := 5 + g.IntN(36)
	if long {
		events = g.lengthen(t)
	}
	topics := inputTopics(c.Program)
	for i := range events {
		if strings.Contains(c.Program, "punctuateWall") && g.IntN(3) == 0 {
			c.Events = append(c.Events, Event{Advance: g.Int64N(3 * g.sizes.Size)})
			continue
		}
		c.Events = append(c.Events, Event{Input: &Message{
			Topic: pick(g.Rand, topics...), Key: g.key(), Value: g.value(i), Time: g.time(), Headers: "n=" + strconv.Itoa(i),
		}})
	}
	if g.IntN(2) == 0 {
		c.RestartAt = g.IntN(len(c.Events))
	}
	c.CacheBytes = pick(g.Rand, 0, 512, ampleCache)
	if long {
		c.CacheBytes = pick(g.Rand, 0, 1<<10, 4<<10, 16<<10, ampleCache)
	}
	if long && t.coalescing() != needsEveryUpdate {
		c.CommitEvery = pick(g.Rand, 2, 7, 30, 150)
	}
	return c
}

// lengthen adds keys, puts more records in a window, and returns the number of events in a long case.
func (g *generator) lengthen(t Topology) int {
	g.keys = []string{"a", "b", "c", "aa", ""}
	for i := range g.IntN(28) {
		g.keys = append(g.keys, "k"+strconv.Itoa(i))
	}
	g.crowding = pick(g.Rand, 50, 80, 95)
	if strings.HasPrefix(t.Name, "stream-stream-") {
		return longJoinEvents
	}
	return longEvents
}

func (t Topology) programWith(s Sizes) string {
	return strings.NewReplacer("$size", decimal(s.Size), "$advance", decimal(s.Advance),
		"$grace", decimal(s.Grace), "$other", decimal(s.Other),
		"$history", decimal(history(s))).Replace(t.Program)
}

// inputTopics returns the topics that a program reads, whose names start with "in".
func inputTopics(program string) []string {
	words := strings.FieldsFunc(program, func(r rune) bool { return r == ' ' || r == ':' })
	words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, "in-") })
	slices.Sort(words)
	return slices.Compact(words)
}

type generator struct {
	*rand.Rand
	sizes Sizes
	keys  []string
	times []int64
	// disorder is the percentage of records that may be older than the newest.
	disorder int
	// crowding is the percentage of the other records that barely move time.
	crowding int
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (g *generator) key() []byte {
	if g.IntN(14) == 0 {
		return nil
	}
	return []byte(pick(g.Rand, g.keys...))
}

// value starts with the letter by which steps filter, regroup and look up, and
// mostly goes on with the event's number, so that results show their sources.
func (g *generator) value(event int) []byte {
	letter := pick(g.Rand, "a", "a", "a", "b", "b", "c", "x")
	switch n := g.IntN(25); {
	case n < 3:
		return nil
	case n < 4:
		return []byte{}
	case n < 7:
		return []byte(letter)
	default:
		return []byte(letter + strconv.Itoa(event))
	}
}

// time favours the millisecond at which a window opens, ends or closes, and its
// two neighbours.
func (g *generator) time() int64 {
	s, newest := g.sizes, slices.Max(g.times)
	span := pick(g.Rand, s.Size, s.Other, s.Grace, s.Size+s.Grace, s.Other+s.Grace, 2*s.Size+s.Grace, s.Size+s.Other+s.Grace)
	recent := g.times[max(0, len(g.times)-1-g.IntN(4))]
	nudge := g.Int64N(3) - 1
	var at int64
	if g.IntN(100) < g.disorder {
		at = pick(g.Rand, recent, recent-span+nudge, newest-span+nudge, newest-g.Int64N(span+3), newest-newest%s.Size-span+nudge)
	} else if g.crowding > 0 && g.IntN(100) < g.crowding {
		at = newest + g.Int64N(s.Size/8+1)
	} else {
		at = max(newest, pick(g.Rand, newest, newest+1, newest+g.Int64N(4), newest+g.Int64N(s.Size+1), recent+span+nudge,
			newest-newest%s.Size+s.Size+nudge, newest-newest%s.Size+span+nudge))
	}
	g.times = append(g.times, max(at, 0))
	return max(at, 0)
}
