package avro

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/millrace/millrace/internal/codec/avro"
)

func (g *generator) text() (text string) {
	for range g.IntN(5) {
		text += pick(g, "a", "Z", " ", "\x00", "é", "語", "\uffee", "🌊")
	}
	return text
}

func (g *generator) long() int64 {
	return pick(g, int64(g.Uint64())>>g.IntN(64), int64(g.Uint64())>>g.IntN(64), pick[int64](g, math.MinInt64, math.MaxInt64, -1))
}

func (g *generator) int() int32 {
	return pick(g, int32(g.Uint32())>>g.IntN(32), pick[int32](g, math.MinInt32, math.MaxInt32, -1))
}

func (g *generator) bytes(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(g.Uint32())
	}
	return data
}

func (g *generator) decimal(precision, scale int) *big.Rat {
	digits := pick(g, "", "-")
	for range pick(g, precision, 1+g.IntN(precision)) {
		digits += pick(g, "9", "9", "0", "1", "2", "8")
	}
	d, _ := new(big.Rat).SetString(fmt.Sprintf("%se-%d", digits, scale))
	return d
}

func (g *generator) logicalValue(s *avro.Schema) any {
	switch strings.TrimPrefix(s.Logical, "local-") {
	case "decimal":
		return g.decimal(s.Precision, s.Scale)
	case "big-decimal":
		return g.decimal(30, g.IntN(40))
	case "uuid":
		return uuid.UUID(g.bytes(16))
	case "duration":
		return avro.Duration{Months: g.Uint32(), Days: g.Uint32(), Milliseconds: g.Uint32()}
	case "date":
		return time.Unix(int64(g.int())*86400, 0).UTC()
	case "time-millis":
		return time.Duration(g.Int64N(86400e3)) * time.Millisecond
	case "time-micros":
		return time.Duration(g.Int64N(86400e6)) * time.Microsecond
	case "timestamp-millis":
		return time.UnixMilli(g.long()).UTC()
	case "timestamp-micros":
		return time.UnixMicro(g.long()).UTC()
	}
	return time.Unix(0, g.long()).UTC()
}

func (g *generator) value(s *avro.Schema, depth int) any {
	if s.Logical != "" {
		return g.logicalValue(s)
	}
	count := g.IntN(4)
	if depth > 4 {
		count = 0
	}
	object := map[string]any{}
	switch s.Kind {
	case avro.Null:
		return nil
	case avro.Boolean:
		return g.oneIn(2)
	case avro.Int:
		return g.int()
	case avro.Long:
		return g.long()
	case avro.Float:
		return float32(pick(g, g.NormFloat64(), math.Inf(-1), math.SmallestNonzeroFloat32, math.Copysign(0, -1)))
	case avro.Double:
		return pick(g, g.NormFloat64(), math.Inf(1), math.MaxFloat64, math.Float64frombits(0x7ff8<<48))
	case avro.String:
		return strings.Repeat(g.text(), pick(g, 1, 1, 1, 1, 1, 1, 1, 12))
	case avro.Bytes:
		return []byte(g.text()) // Text, since it may be promoted to a string.
	case avro.Fixed:
		return g.bytes(s.Size)
	case avro.Enum:
		return pick(g, s.Symbols...)
	case avro.Array:
		items := make([]any, count)
		for i := range items {
			items[i] = g.value(s.Elem, depth+1)
		}
		return items
	case avro.Map:
		for range count {
			object[g.text()] = g.value(s.Elem, depth+1)
		}
	case avro.Record:
		for _, field := range s.Fields {
			object[field.Name] = g.value(field.Schema, depth+1)
		}
	case avro.Union:
		branch := pick(g, s.Branches...)
		if branch.Kind == avro.Null || depth > 4 && s.NullBranch() >= 0 {
			return nil
		}
		if s.SoleBranch() >= 0 {
			return g.value(branch, depth)
		}
		object[branch.Label()] = g.value(branch, depth)
	}
	return object
}

// describe gives a value's meaning as text, as Peer.java does. Bytes alone would
// hide a mistake that the encoder and the decoder share.
func describe(s *avro.Schema, value any) string {
	var parts []string
	object, _ := value.(map[string]any)
	switch s.Kind {
	case avro.Union:
		branch := s.SoleBranch()
		if value == nil {
			branch = s.NullBranch()
		} else if branch < 0 {
			branch = slices.IndexFunc(s.Branches, func(b *avro.Schema) bool { return object[b.Label()] != nil })
			value = object[s.Branches[branch].Label()]
		}
		return fmt.Sprintf("%d:%s", branch, describe(s.Branches[branch], value))
	case avro.Record:
		for _, field := range s.Fields {
			parts = append(parts, describe(field.Schema, object[field.Name]))
		}
		return "(" + strings.Join(parts, ",") + ")"
	case avro.Map:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			parts = append(parts, fmt.Sprintf("%x=%s", key, describe(s.Elem, object[key])))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case avro.Array:
		for _, item := range value.([]any) {
			parts = append(parts, describe(s.Elem, item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case avro.Enum:
		return value.(string)
	}
	switch v := value.(type) {
	case nil:
		return "null"
	case string, []byte:
		return fmt.Sprintf("%x", v)
	case float32:
		return fmt.Sprintf("%x", math.Float32bits(v))
	case float64:
		return fmt.Sprintf("%x", math.Float64bits(v))
	case *big.Rat:
		places, _ := v.FloatPrec()
		return v.FloatString(places)
	case time.Time:
		return fmt.Sprintf("%ds%d", v.Unix(), v.Nanosecond())
	case time.Duration:
		return fmt.Sprintf("%dns", v)
	case avro.Duration:
		return fmt.Sprintf("%dm%dd%d", v.Months, v.Days, v.Milliseconds)
	}
	return fmt.Sprint(value)
}

// structType is the type a user would declare for s. reflect cannot make a
// recursive type, so a record within itself is a map.
func structType(s *avro.Schema, within ...*avro.Schema) reflect.Type {
	var fields []reflect.StructField
	add := func(name string, t reflect.Type) {
		fields = append(fields, reflect.StructField{
			Name: fmt.Sprint("F", len(fields)), Type: t, Tag: reflect.StructTag(`avro:"` + name + `"`),
		})
	}
	pointer := func(branch *avro.Schema) reflect.Type {
		t := structType(branch, within...)
		if t.Kind() == reflect.Pointer {
			return t
		}
		return reflect.PointerTo(t)
	}
	switch {
	case s.Kind == avro.Null:
	case s.Kind == avro.Array:
		return reflect.SliceOf(structType(s.Elem, within...))
	case s.Kind == avro.Map:
		return reflect.MapOf(reflect.TypeFor[string](), structType(s.Elem, within...))
	case s.Kind == avro.Fixed && s.Logical == "":
		return reflect.ArrayOf(s.Size, reflect.TypeFor[byte]())
	case s.Kind == avro.Record && !slices.Contains(within, s):
		for _, field := range s.Fields {
			add(field.Name, structType(field.Schema, append(within, s)...))
		}
	case s.SoleBranch() >= 0:
		return pointer(s.Branches[s.SoleBranch()])
	case s.Kind == avro.Union:
		for _, branch := range s.Branches {
			if branch.Kind != avro.Null {
				add(branch.Label(), pointer(branch))
			}
		}
	default:
		return avro.NaturalType(s)
	}
	return reflect.StructOf(fields)
}
