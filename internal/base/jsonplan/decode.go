package jsonplan

import (
	"math"
	"reflect"
	"strconv"
	"time"
	"unsafe"
)

// Decode reads the text into value, which must point to a zero value of the plan's type.
// The value keeps no part of the text. If Decode declines, the value may be partly set.
func (p *Plan) Decode(text []byte, value unsafe.Pointer) (ok bool) {
	end := p.read(text, skipSpace(text, 0), value)
	return skipSpace(text, end) == len(text)
}

func (p *Plan) read(text []byte, at int, value unsafe.Pointer) int {
	if byteAt(text, at) == 'n' {
		return skipWord(text, at, "null") // The value is zero already.
	}
	switch p.kind {
	case reflect.String:
		content, next := readString(text, at)
		*(*string)(value) = string(content)
		return next
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return readInt(text, at, value, p.size)
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return readUint(text, at, value, p.size)
	case reflect.Float32, reflect.Float64:
		return readFloat(text, at, value, p.size)
	case reflect.Bool:
		truth := byteAt(text, at) == 't'
		*(*bool)(value) = truth
		return skipWord(text, at, strconv.FormatBool(truth))
	case timeKind:
		return readTime(text, at, (*time.Time)(value))
	case reflect.Pointer:
		target := reflect.New(p.element.goType).UnsafePointer()
		*(*unsafe.Pointer)(value) = target
		return p.element.read(text, at, target)
	case reflect.Slice:
		return p.readSlice(text, at, (*sliceHeader)(value))
	default:
		return p.readStruct(text, at, value)
	}
}

func (p *Plan) readStruct(text []byte, at int, value unsafe.Pointer) int {
	var seen uint64
	unknown := make([][]byte, 0, 6)
	expected := 0 // Members mostly come in the order of the fields.
	at, more := enter(text, at, '{', '}')
	for more {
		index := expected
		if index < len(p.fields) && hasWord(text, at, p.fields[index].label) {
			at += len(p.fields[index].label)
		} else {
			name, next := readName(text, at)
			index = p.indexOf(name)
			if index < 0 {
				if !isNewName(unknown, name) {
					return declined
				}
				unknown = append(unknown, name)
				at, more = advance(text, skipValue(text, skipSpace(text, next), 0), '}')
				continue
			}
			at = next
		}
		if seen&(1<<index) != 0 {
			return declined
		}
		seen |= 1 << index
		expected = index + 1
		f := &p.fields[index]
		at = f.plan.read(text, skipSpace(text, at), unsafe.Add(value, f.offset))
		at, more = advance(text, at, '}')
	}
	return at
}

// sliceHeader is how Go keeps a slice of any type.
type sliceHeader struct {
	data             unsafe.Pointer
	length, capacity int
}

func (p *Plan) readSlice(text []byte, at int, value *sliceHeader) int {
	elements := reflect.New(p.goType).Elem()
	header := (*sliceHeader)(elements.Addr().UnsafePointer())
	at, more := enter(text, at, '[', ']')
	if !more {
		elements.Set(reflect.MakeSlice(p.goType, 0, 0)) // An empty array is not nil.
	}
	for more {
		if header.length == header.capacity {
			elements.Grow(4)
		}
		next := unsafe.Add(header.data, uintptr(header.length)*p.element.size)
		header.length++
		at, more = advance(text, p.element.read(text, at, next), ']')
	}
	*value = *header
	return at
}

// readDigits reads a whole number with no sign. A fraction or an exponent is left for the caller to stumble on.
func readDigits(text []byte, at int) (number uint64, next int) {
	const alwaysFit = 19 // Digits, in a uint64.
	for next = at; uint(next) < uint(len(text)) && text[next]-'0' <= 9; next++ {
		number = 10*number + uint64(text[next]-'0')
	}
	switch digits := next - at; {
	case digits == 0, digits > 1 && text[at] == '0':
		return 0, declined
	case digits > alwaysFit:
		parsed, err := strconv.ParseUint(string(text[at:next]), 10, 64)
		if err != nil {
			return 0, declined
		}
		return parsed, next
	default:
		return number, next
	}
}

func readUint(text []byte, at int, value unsafe.Pointer, size uintptr) int {
	number, next := readDigits(text, at)
	if number > math.MaxUint64>>(64-8*size) {
		return declined
	}
	storeInteger(value, size, number)
	return next
}

func readInt(text []byte, at int, value unsafe.Pointer, size uintptr) int {
	largest := uint64(math.MaxInt64) >> (64 - 8*size)
	negative := byteAt(text, at) == '-'
	if negative {
		at++
		largest++
	}
	number, next := readDigits(text, at)
	if number > largest {
		return declined
	}
	if negative {
		number = -number
	}
	storeInteger(value, size, number)
	return next
}

func storeInteger(value unsafe.Pointer, size uintptr, number uint64) {
	switch size {
	case 8:
		*(*uint64)(value) = number
	case 4:
		*(*uint32)(value) = uint32(number)
	case 2:
		*(*uint16)(value) = uint16(number)
	default:
		*(*uint8)(value) = uint8(number)
	}
}

func readFloat(text []byte, at int, value unsafe.Pointer, size uintptr) int {
	next := skipNumber(text, at)
	if next == declined {
		return declined
	}
	number, err := strconv.ParseFloat(string(text[at:next]), int(8*size))
	if err != nil {
		return declined
	}
	if size == 4 {
		*(*float32)(value) = float32(number)
	} else {
		*(*float64)(value) = number
	}
	return next
}

func readTime(text []byte, at int, value *time.Time) int {
	content, next := readString(text, at)
	if next == declined || value.UnmarshalText(content) != nil {
		return declined
	}
	// Package time takes more than RFC 3339 does: an hour of one digit, a comma before the fraction, and a zone such as +24:60.
	if content[len("2006-01-02T15")] != ':' || content[len("2006-01-02T15:04:05")] == ',' {
		return declined
	}
	if zone := content[len(content)-len("07:00"):]; zone[4] != 'Z' && (string(zone[:2]) > "23" || string(zone[3:]) > "59") {
		return declined
	}
	return next
}
