package avro

import (
	"bytes"
	"reflect"
	"runtime"
	"testing"
)

var fuzzSchemas = []string{
	`{"type":"record","name":"a.R","fields":[{"name":"n","type":"int"},{"name":"next","type":["null","R"],"default":null}]}`,
	`{"type":"record","name":"b.S","aliases":["a.R"],"fields":[{"name":"m","aliases":["n"],"type":["string","double"]},
		{"name":"d","type":{"type":"map","values":{"type":"array","items":"bytes"}},"default":{"k":["\u00ff"]}}]}`,
	`{"type":"array","items":["null","boolean","long","float","string",{"type":"enum","name":"E","symbols":["A","B"],"default":"A"}]}`,
	`{"type":"map","values":{"type":"array","items":{"type":"record","name":"Empty","fields":[]}}}`,
	`{"type":"array","items":[{"type":"bytes","logicalType":"decimal","precision":9,"scale":2},{"type":"int","logicalType":"date"},
		{"type":"long","logicalType":"timestamp-nanos"},{"type":"string","logicalType":"uuid"},
		{"type":"fixed","name":"D","size":12,"logicalType":"duration"},{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}]}`,
	`{"type":"map","values":[{"type":"bytes","logicalType":"big-decimal"},{"type":"long","logicalType":"time-micros"}]}`,
}

// withinMemory fails if work allocates more than a fixed amount, which covers the
// items that take no bytes, plus an amount for each byte of input.
func withinMemory(t *testing.T, inputSize int, work func()) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	if used, limit := after.TotalAlloc-before.TotalAlloc, uint64(48<<20+4096*inputSize); used > limit {
		t.Fatalf("%d bytes of input allocated %d, over %d", inputSize, used, limit)
	}
}

func decodeAny(w, r *Schema, data []byte) (reflect.Value, error) {
	v := reflect.New(anyType).Elem()
	return v, NewDecoder(w, r, anyType).Decode(data, v)
}

func FuzzParse(f *testing.F) {
	for _, schema := range fuzzSchemas {
		f.Add(schema)
	}
	f.Fuzz(func(t *testing.T, text string) {
		withinMemory(t, len(text), func() {
			s, err := Parse(text)
			if err != nil || CheckDefaults(s) != nil {
				return
			}
			if _, err := NewEncoder(s, anyType, false); err != nil {
				t.Fatalf("an any does not fit: %v", err)
			}
			if err := CanRead(s, s); err != nil {
				t.Fatalf("the schema cannot read itself: %v", err)
			}
		})
	})
}

// FuzzDecode varies the writer's schema too, since a registry supplies it.
func FuzzDecode(f *testing.F) {
	for _, writer := range fuzzSchemas {
		for _, data := range []string{"\x02\x02\x04\x00", "\x04\x00\x02\x01\x02\x00\x00", "\x02\x02k\x00\x06\x02\x7b\x04\x00"} {
			f.Add(writer, writer, []byte(data))
			f.Add(writer, fuzzSchemas[1], []byte(data))
		}
	}
	f.Fuzz(func(t *testing.T, writerText, readerText string, data []byte) {
		w, err := Parse(writerText)
		if err != nil {
			return
		}
		r, err := Parse(readerText)
		if err != nil || CheckDefaults(r) != nil {
			r = w
		}
		var value reflect.Value
		withinMemory(t, len(writerText)+len(readerText)+len(data), func() { value, err = decodeAny(w, r, data) })
		if err == nil {
			checkStableBytes(t, r, value)
		}
	})
}

// checkStableBytes checks that what is written can be read, and written again the same.
func checkStableBytes(t *testing.T, s *Schema, value reflect.Value) {
	encoder, err := NewEncoder(s, anyType, false)
	if err != nil {
		t.Fatal(err)
	}
	first, err := encoder.Append(nil, value)
	if err != nil {
		return // A decimal may be read with more digits than may be written.
	}
	value, err = decodeAny(s, s, first)
	if err != nil {
		t.Fatalf("cannot read back % x: %v", first, err)
	}
	if second, err := encoder.Append(nil, value); err != nil || !bytes.Equal(first, second) {
		t.Fatalf("% x became % x, %v", first, second, err)
	}
}
