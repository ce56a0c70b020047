package taskstats

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/watermark"
)

// Hot keys are found in a uniform sample of each few seconds of a task's input. It is
// drawn from whole batches as they arrive, so the path of a record has no part in it.

const (
	sampleSize     = 1024
	sampleWindow   = 3 * time.Second
	sampleLasts    = time.Minute
	hotKeysPerTask = 10
	maxKeyBytes    = 256
	// leastHits keeps chance from naming hot keys when only some records are sampled.
	leastHits = 4
)

// HotKey is a key that brings a task much of its input.
type HotKey struct {
	Task             taskid.ID
	Topic, Key       string
	Share, PerSecond float64
}

type sampledKey struct {
	input int
	key   string
	// cut says that key is only the start of a longer one.
	cut bool
}

// keySample holds each record of a window with the same chance, which halves
// whenever the sample is full.
type keySample struct {
	startedAt int64
	random    *rand.Rand
	chance    float64
	// skip is the number of records to pass over before the next that is taken.
	skip int
	// keys has an entry for each record taken, and nulls counts those with no key.
	keys  []sampledKey
	nulls int
}

func newKeySample(now int64) *keySample {
	return &keySample{startedAt: now, chance: 1, random: rand.New(rand.NewPCG(uint64(now), 0))}
}

func (s *keySample) add(input int, records []record.Raw) {
	// Gaps are random, or input that repeats itself could hide a key between them.
	for ; s.skip < len(records); s.skip += 1 + int(s.random.ExpFloat64()/-math.Log1p(-s.chance)) {
		if r := &records[s.skip]; r.Key != nil {
			s.keys = append(s.keys, sampledKey{
				input: input, key: string(r.Key[:min(len(r.Key), maxKeyBytes)]), cut: len(r.Key) > maxKeyBytes,
			})
		} else if !watermark.IsRecord(r) {
			s.nulls++
		}
		if len(s.keys)+s.nulls >= sampleSize {
			s.keys = slices.DeleteFunc(s.keys, func(sampledKey) bool { return s.random.IntN(2) == 0 })
			s.chance /= 2
			s.nulls /= 2
		}
	}
	s.skip -= len(records)
}

// hottest returns the keys that were taken most often, and how often each was.
func (s *keySample) hottest() ([]sampledKey, map[sampledKey]int) {
	hits := map[sampledKey]int{}
	for _, key := range s.keys {
		hits[key]++
	}
	maps.DeleteFunc(hits, func(_ sampledKey, count int) bool { return s.chance < 1 && count < leastHits })
	keys := slices.SortedFunc(maps.Keys(hits), func(a, b sampledKey) int {
		return cmp.Or(cmp.Compare(hits[b], hits[a]), cmp.Compare(a.key, b.key), cmp.Compare(a.input, b.input))
	})
	return keys[:min(len(keys), hotKeysPerTask)], hits
}

// KeySampler finds one task's hot keys. Only the goroutine that runs the task may use it.
type KeySampler struct {
	Stats *Stats
	Task  taskid.ID
	// Topic names an input. Decode returns one of its keys, or nil if it cannot.
	Topic  func(input int) string
	Decode func(input int, key []byte) any

	// sample is nil while nobody wants the hot keys.
	sample *keySample
}

// Add takes records as they arrive at an input.
func (k *KeySampler) Add(input int, records []record.Raw) {
	if k.sample != nil {
		k.sample.add(input, records)
	}
}

// Tick publishes the sample if its time is up, and starts another if that is wanted.
func (k *KeySampler) Tick(wall int64) {
	if k.sample != nil {
		if wall-k.sample.startedAt < sampleWindow.Milliseconds() {
			return
		}
		k.publish(wall)
	}
	k.sample = nil
	if wall < k.Stats.sampleUntil.Load() {
		k.sample = newKeySample(wall)
	}
}

func (k *KeySampler) publish(wall int64) {
	var found []HotKey
	keys, hits := k.sample.hottest()
	seconds := float64(wall-k.sample.startedAt) / 1000
	for _, key := range keys {
		count := float64(hits[key])
		found = append(found, HotKey{
			Task:      k.Task,
			Topic:     k.Topic(key.input),
			Key:       k.text(key),
			Share:     count / float64(len(k.sample.keys)+k.sample.nulls),
			PerSecond: count / k.sample.chance / seconds,
		})
	}
	k.Stats.mu.Lock()
	defer k.Stats.mu.Unlock()
	own := k.Stats.task(k.Task)
	own.hotKeys = found
	own.hotAt = wall
}

// text shows a key as its type prints it, or else as its bytes.
func (k *KeySampler) text(key sampledKey) string {
	var decoded any
	if !key.cut {
		decoded = k.Decode(key.input, []byte(key.key))
	}
	if decoded == nil {
		decoded = []byte(key.key)
	}
	text := fmt.Sprintf("%+v", decoded)
	if data, ok := decoded.([]byte); ok {
		text = string(data)
		if !utf8.Valid(data) || strings.ContainsFunc(text, unicode.IsControl) {
			text = fmt.Sprintf("0x%x", data)
		}
	}
	if key.cut || len(text) > maxKeyBytes {
		text = text[:min(len(text), maxKeyBytes-len("…"))] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

// HotKeys returns the tasks' hot keys, hottest first, and has them sample for a while.
func (s *Stats) HotKeys(now time.Time) (keys []HotKey) {
	s.sampleUntil.Store(now.Add(sampleLasts).UnixMilli())
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tasks {
		if now.UnixMilli()-t.hotAt < sampleLasts.Milliseconds()/2 { // A paused task ends no window.
			keys = append(keys, t.hotKeys...)
		}
	}
	slices.SortFunc(keys, func(a, b HotKey) int {
		return cmp.Or(cmp.Compare(b.PerSecond, a.PerSecond), a.Task.Compare(b.Task), cmp.Compare(a.Key, b.Key))
	})
	return keys
}
