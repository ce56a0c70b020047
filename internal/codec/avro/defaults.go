package avro

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// CheckDefaults reports a default that does not fit its field.
func CheckDefaults(s *Schema) error {
	return eachRecord(s, map[*Schema]bool{}, func(record *Schema) error {
		for _, field := range record.Fields {
			if !field.HasDefault {
				continue
			}
			if _, err := field.defaultBytes(); err != nil {
				return fmt.Errorf("invalid Avro schema: %s: %w", record, inField(field.Name, err))
			}
		}
		return nil
	})
}

func eachRecord(s *Schema, seen map[*Schema]bool, visit func(*Schema) error) error {
	if s == nil || seen[s] {
		return nil
	}
	seen[s] = true
	if s.Kind == Record {
		if err := visit(s); err != nil {
			return err
		}
	}
	children := append([]*Schema{s.Elem}, s.Branches...)
	for _, field := range s.Fields {
		children = append(children, field.Schema)
	}
	for _, child := range children {
		if err := eachRecord(child, seen, visit); err != nil {
			return err
		}
	}
	return nil
}

// defaultBytes is the default in Avro's binary form. Decoding it afresh for each
// value means that no two values share a slice or a map.
func (f *Field) defaultBytes() ([]byte, error) {
	var w defaultWriter
	if !w.write(f.Schema, f.defaultJSON, 0) {
		text, _ := json.Marshal(f.defaultJSON)
		return nil, fmt.Errorf("the default %.80s is not a valid %s, or is past the limits on size and nesting", text, f.Schema)
	}
	return w.buf, nil
}

type defaultWriter struct {
	writer
	steps int
}

func (w *defaultWriter) write(s *Schema, node any, depth int) bool {
	// A record's default may draw on its fields' defaults, without end.
	w.steps++
	if w.steps > baseItems || depth > MaxDepth || len(w.buf) > MaxSchemaSize {
		return false
	}
	switch s.Kind {
	case Union:
		start := len(w.buf)
		for i, branch := range s.Branches {
			w.count(i)
			if w.write(branch, node, depth) {
				return true
			}
			w.buf = w.buf[:start]
		}
		return false
	case Record:
		object, ok := node.(map[string]any)
		for _, field := range s.Fields {
			value, given := object[field.Name]
			if !given {
				value = field.defaultJSON
			}
			ok = ok && (given || field.HasDefault) && w.write(field.Schema, value, depth+1)
		}
		return ok
	case Array:
		list, ok := node.([]any)
		w.openBlock(len(list))
		for _, item := range list {
			ok = ok && w.write(s.Elem, item, depth+1)
		}
		w.count(0)
		return ok
	case Map:
		object, ok := node.(map[string]any)
		w.openBlock(len(object))
		for _, key := range slices.Sorted(maps.Keys(object)) {
			ok = ok && w.scalar(stringCodec, key) == nil && w.write(s.Elem, object[key], depth+1)
		}
		w.count(0)
		return ok
	}
	return w.leaf(s, node)
}

func (w *defaultWriter) leaf(s *Schema, node any) bool {
	text, isText := node.(string)
	number, _ := node.(json.Number)
	switch s.Kind {
	case Null:
		return node == nil
	case Boolean:
		return w.scalar(booleanCodec, node) == nil
	case Int, Long:
		n, err := number.Int64()
		return err == nil && w.integer(s.Kind, n) == nil
	case Float, Double:
		if isText { // Java takes "1.5" as well as "NaN".
			number = json.Number(text)
		}
		f, err := strconv.ParseFloat(string(number), 64)
		if s.Kind == Float {
			return err == nil && w.scalar(floatCodec, float32(f)) == nil
		}
		return err == nil && w.scalar(doubleCodec, f) == nil
	case String:
		return isText && w.scalar(stringCodec, text) == nil
	case Enum:
		index := slices.Index(s.Symbols, text)
		w.buf = binary.AppendVarint(w.buf, int64(index))
		return index >= 0
	}
	// Bytes and fixed are written as one code point a byte.
	var raw []byte
	for _, r := range text {
		if r > 0xff {
			return false
		}
		raw = append(raw, byte(r))
	}
	return isText && w.blob(s, raw) == nil
}
