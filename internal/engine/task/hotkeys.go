package task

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

// KeyDecoder is a [Reader] that can decode a key by itself.
type KeyDecoder interface {
	DecodeKey(data []byte) (any, error)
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
		} else if !IsWatermark(r) {
			s.nulls++
		}
		if len(s.keys)+s.nulls >= sampleSize {
			s.keys = slices.DeleteFunc(s.keys, func(sampledKey) bool { return s.random.IntN(2) == 0 })
			s.chance = s.chance / 2
			s.nulls = s.nulls / 2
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

// reportHotKeys ends the sample's window if it is due, and starts one if it is wanted.
func (t *Task) reportHotKeys() {
	stats := t.config.Stats
	if s := t.keySample; s != nil {
		if t.wall-s.startedAt < sampleWindow.Milliseconds() {
			return
		}
		var found []HotKey
		keys, hits := s.hottest()
		for _, key := range keys {
			count := float64(hits[key])
			found = append(found, HotKey{
				Task: t.config.Spec.ID, Topic: t.inputs[key.input].Topic, Key: t.keyText(key),
				Share: count / float64(len(s.keys)+s.nulls), PerSecond: count / s.chance * 1000 / float64(t.wall-s.startedAt),
			})
		}
		stats.mu.Lock()
		own := stats.task(t.config.Spec.ID)
		own.hotKeys = found
		own.hotAt = t.wall
		stats.mu.Unlock()
	}
	t.keySample = nil
	if t.wall < stats.sampleUntil.Load() {
		t.keySample = newKeySample(t.wall)
	}
}

// keyText shows a key as its type prints it, or else as its bytes.
func (t *Task) keyText(key sampledKey) string {
	var decoded any = []byte(key.key)
	if decoder, ok := t.inputs[key.input].readers[0].Reader.(KeyDecoder); ok && !key.cut {
		_ = Protect(func() error { // A bad key is the policy's business, when its record's turn comes.
			value, err := decoder.DecodeKey([]byte(key.key))
			if err == nil {
				decoded = value
			}
			return err
		})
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
