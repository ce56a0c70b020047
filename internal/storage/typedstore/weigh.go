package typedstore

import "reflect"

// weighDepth is how many pointers and slices weigh follows. It also ends a cycle.
const weighDepth = 3

// weigh estimates the bytes of the strings, slices and maps in the value that a pointer holds. It runs
// none of the user's code and allocates nothing, and takes one element of a slice for all of them.
func weigh(pointer any) int { return contents(reflect.ValueOf(pointer).Elem(), weighDepth) }

func contents(v reflect.Value, depth int) (size int) {
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Struct:
		for i := range v.NumField() {
			size += contents(v.Field(i), depth)
		}
	case reflect.Array:
		if v.Len() > 0 {
			return v.Len() * contents(v.Index(0), depth)
		}
	case reflect.Slice:
		if v.Len() > 0 && depth > 0 {
			return v.Len() * (int(v.Type().Elem().Size()) + contents(v.Index(v.Len()/2), depth-1))
		}
	case reflect.Map:
		return v.Len() * int(v.Type().Key().Size()+v.Type().Elem().Size())
	case reflect.Pointer, reflect.Interface:
		// What an unexported field points to is often shared with other goroutines, as a time's location is.
		if v.CanInterface() && !v.IsNil() && depth > 0 {
			return contents(v.Elem(), depth-1)
		}
	default:
	}
	return size
}

// mostStrings is how many strings a value may have for them to be weighed at each write.
const mostStrings = 32

// stringOffsets appends where the strings are in a flat value that starts at an offset. It stops soon after mostStrings.
func stringOffsets(offsets []uintptr, t reflect.Type, start uintptr) []uintptr {
	switch t.Kind() {
	case reflect.String:
		return append(offsets, start)
	case reflect.Struct:
		for field := range t.Fields() {
			offsets = stringOffsets(offsets, field.Type, start+field.Offset)
		}
	case reflect.Array:
		before := len(offsets)
		for i := range uintptr(t.Len()) {
			offsets = stringOffsets(offsets, t.Elem(), start+i*t.Elem().Size())
			if len(offsets) == before || len(offsets) > mostStrings {
				break
			}
		}
	default:
	}
	return offsets
}

// weighValue estimates what an entry's value refers to.
func (s *AnyKV) weighValue(e *AnyEntry) (size int) {
	if !s.weighsEachWrite {
		return weigh(s.Value(e))
	}
	for _, offset := range s.valueStrings {
		size += len(stringAt(e, offset))
	}
	return size
}
