package jsonplan

import (
	"encoding/json/jsontext"
	"math"
	"reflect"
	"strconv"
	"time"
	"unsafe"
)

// Encode appends the text of value, which must point to the plan's type. If it declines, the result is of no use.
func (p *Plan) Encode(dst []byte, value unsafe.Pointer) (_ []byte, ok bool) {
	switch p.kind {
	case reflect.String:
		return appendString(dst, *(*string)(value))
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		unused := 64 - 8*p.size
		signed := int64(loadInteger(value, p.size)<<unused) >> unused
		return strconv.AppendInt(dst, signed, 10), true
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return strconv.AppendUint(dst, loadInteger(value, p.size), 10), true
	case reflect.Float32, reflect.Float64:
		number := loadFloat(value, p.size)
		return jsontext.AppendFloat(dst, number, int(8*p.size)), !math.IsNaN(number) && !math.IsInf(number, 0)
	case reflect.Bool:
		return strconv.AppendBool(dst, *(*bool)(value)), true
	case timeKind:
		text, err := (*time.Time)(value).AppendText(append(dst, '"'))
		return append(text, '"'), err == nil
	case reflect.Pointer:
		target := *(*unsafe.Pointer)(value)
		if target == nil {
			return append(dst, "null"...), true
		}
		return p.element.Encode(dst, target)
	case reflect.Slice:
		return p.appendSlice(dst, (*sliceHeader)(value))
	default:
		return p.appendStruct(dst, value)
	}
}

func (p *Plan) appendStruct(dst []byte, value unsafe.Pointer) (_ []byte, ok bool) {
	dst = append(dst, '{')
	for i := range p.fields {
		f := &p.fields[i]
		member := unsafe.Add(value, f.offset)
		if f.omitZero && f.plan.isZero(member) {
			continue
		}
		start := len(dst)
		dst, ok = f.plan.Encode(append(dst, f.label...), member)
		if !ok {
			return nil, false
		}
		if f.omitEmpty && isEmpty(dst[start+len(f.label):]) {
			dst = dst[:start]
			continue
		}
		dst = append(dst, ',')
	}
	return appendClosing(dst, '}'), true
}

func (p *Plan) appendSlice(dst []byte, value *sliceHeader) (_ []byte, ok bool) {
	dst = append(dst, '[')
	for i := range value.length {
		dst, ok = p.element.Encode(dst, unsafe.Add(value.data, uintptr(i)*p.element.size))
		if !ok {
			return nil, false
		}
		dst = append(dst, ',')
	}
	return appendClosing(dst, ']'), true
}

// appendClosing puts a closing bracket in the place of the last comma, if there is one.
func appendClosing(dst []byte, closing byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, closing)
}

func appendString(dst []byte, content string) (_ []byte, ok bool) {
	if skipPlain(unsafe.Slice(unsafe.StringData(content), len(content)), 0) < len(content) {
		quoted, err := jsontext.AppendQuote(dst, content)
		return quoted, err == nil
	}
	dst = append(dst, '"')
	dst = append(dst, content...)
	return append(dst, '"'), true
}

// isEmpty reports whether omitempty leaves out a value with this text.
func isEmpty(text []byte) bool {
	switch string(text) {
	case "null", `""`, "{}", "[]":
		return true
	default:
		return false
	}
}

// isZero reports whether omitzero leaves the value out. The plan's knowsZero must hold.
func (p *Plan) isZero(value unsafe.Pointer) bool {
	switch p.kind {
	case reflect.String:
		return *(*string)(value) == ""
	case reflect.Float32, reflect.Float64:
		return loadFloat(value, p.size) == 0
	case timeKind:
		return (*time.Time)(value).IsZero()
	case reflect.Pointer:
		return *(*unsafe.Pointer)(value) == nil
	case reflect.Slice:
		return (*sliceHeader)(value).data == nil
	default:
		return loadInteger(value, p.size) == 0
	}
}

func loadInteger(value unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 8:
		return *(*uint64)(value)
	case 4:
		return uint64(*(*uint32)(value))
	case 2:
		return uint64(*(*uint16)(value))
	default:
		return uint64(*(*uint8)(value))
	}
}

func loadFloat(value unsafe.Pointer, size uintptr) float64 {
	if size == 4 {
		return float64(*(*float32)(value))
	}
	return *(*float64)(value)
}
