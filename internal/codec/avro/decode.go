package avro

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
)

// decodeFunc reads into v, which is settable and zero.
type decodeFunc func(in *reader, v reflect.Value) error

// Decoder reads data written under one schema as values of another. It is safe
// for concurrent use.
type Decoder struct{ decode decodeFunc }

// NewDecoder resolves the writer's schema w against the reader's r, for a type
// that [NewEncoder] has accepted for r without fillDefaults. What cannot be
// resolved fails only the values that reach it, as in Java.
func NewDecoder(w, r *Schema, t reflect.Type) *Decoder {
	return &Decoder{decoders{}.compile(w, r, t)}
}

// Decode reads all of data into v, which is settable and zero.
func (d *Decoder) Decode(data []byte, v reflect.Value) error {
	in := newReader(data)
	if err := d.decode(&in, v); err != nil {
		return err
	}
	if len(in.buf) > 0 {
		return fmt.Errorf("%d bytes are left after the value: the data was not written with this schema", len(in.buf))
	}
	return nil
}

type resolution struct {
	writer *Schema
	binding
}

// decoders holds the records compiled so far, which ends recursion.
type decoders map[resolution]*decodeFunc

func failing(err error) decodeFunc { return func(*reader, reflect.Value) error { return err } }

func (c decoders) compile(w, r *Schema, t reflect.Type) decodeFunc {
	switch {
	case w.Kind == Union:
		return c.fromUnion(w, r, t)
	case r.Kind == Union:
		return c.intoUnion(w, r, t)
	case !matches(w, r) && statedType(w) != heldType(r, t):
		return failing(unreadable(w, r))
	case r.Kind == Null:
		return failing(nil)
	case isAny(t):
		natural := NaturalType(r)
		return viaNew(natural, c.compile(w, r, natural), func(v, fresh reflect.Value) { v.Set(fresh.Elem()) })
	case t == logicalType(r) || t == statedType(r):
		return convertingDecoder(w, r, t)
	case t == timeOfDayType && (t == logicalType(w) || t == statedType(w)): // The reader's plain long is in nanoseconds.
		return convertingDecoder(w, r, t)
	case t.Kind() == reflect.Pointer:
		return viaNew(t.Elem(), c.compile(w, r, t.Elem()), reflect.Value.Set)
	case changesMeaning(w, r):
		return failing(fmt.Errorf("%w into a %s: use %s, which converts", unreadable(w, r), t, cmp.Or(logicalType(r), statedType(r))))
	case r.Kind == String && w.IsDecimal() && w.fromConnect: // The specification allows it, but a column's digits are no text.
		return failing(fmt.Errorf("%w: read it into a *big.Rat", unreadable(w, r)))
	case r.Kind == Record:
		return c.record(w, r, t)
	case r.Kind == Array:
		return c.array(w, r, t)
	case r.Kind == Map:
		return c.stringMap(w, r, t)
	case r.Kind == Enum:
		return enumDecoder(w, r)
	}
	return leafDecoder(w, r, t)
}

// heldType is the type of the value that a t holds or points to, given its schema.
func heldType(s *Schema, t reflect.Type) reflect.Type {
	switch {
	case isAny(t):
		return NaturalType(s)
	case t.Kind() == reflect.Pointer && t != decimalType:
		return t.Elem()
	}
	return t
}

// viaNew decodes into a new t, and hands store a pointer to it.
func viaNew(t reflect.Type, decode decodeFunc, store func(v, fresh reflect.Value)) decodeFunc {
	return func(in *reader, v reflect.Value) error {
		fresh := reflect.New(t)
		if err := decode(in, fresh.Elem()); err != nil {
			return err
		}
		store(v, fresh)
		return nil
	}
}

func (c decoders) fromUnion(w, r *Schema, t reflect.Type) decodeFunc {
	branches := make([]decodeFunc, len(w.Branches))
	for i, branch := range w.Branches {
		branches[i] = c.compile(branch, r, t)
	}
	return func(in *reader, v reflect.Value) error {
		i, err := in.index(w, len(branches))
		if err != nil {
			return err
		}
		return branches[i](in, v)
	}
}

func (c decoders) intoUnion(w, r *Schema, t reflect.Type) decodeFunc {
	i := branchFor(w, r)
	if i < 0 && w.stated.Kind != 0 { // The branch may hold the same meaning in another type.
		i = r.SoleBranch()
	}
	if i < 0 {
		return failing(unreadable(w, r))
	}
	branch := r.Branches[i]
	switch {
	case branch.Kind == Null || r.SoleBranch() >= 0:
		return c.compile(w, branch, t)
	case isAny(t):
		return viaNew(anyType, c.compile(w, branch, anyType), func(v, fresh reflect.Value) {
			v.Set(reflect.ValueOf(map[string]any{branch.Label(): fresh.Elem().Interface()}))
		})
	}
	paired, err := pair(r, t)
	if err != nil {
		return failing(err)
	}
	return intoField(paired[i].Index, c.compile(w, branch, paired[i].Type))
}

func intoField(index []int, decode decodeFunc) decodeFunc {
	return func(in *reader, v reflect.Value) error { return decode(in, v.FieldByIndex(index)) }
}

// step is the work for one field, given the whole record.
type step struct {
	name   string
	decode decodeFunc
}

func (c decoders) record(w, r *Schema, t reflect.Type) decodeFunc {
	key := resolution{w, binding{r, t}}
	if slot := c[key]; slot != nil {
		return func(in *reader, v reflect.Value) error { return (*slot)(in, v) }
	}
	var decode decodeFunc
	c[key] = &decode
	steps, err := c.steps(w, r, t)
	if err != nil {
		decode = failing(err)
		return decode
	}
	decode = func(in *reader, v reflect.Value) error {
		if err := in.enter(len(w.Fields)); err != nil {
			return err
		}
		if v.Kind() == reflect.Map {
			v.Set(reflect.MakeMapWithSize(t, len(r.Fields)))
		}
		for _, step := range steps {
			if err := step.decode(in, v); err != nil {
				return inField(step.name, err)
			}
		}
		in.depth--
		return nil
	}
	return decode
}

// steps reads or skips the writer's fields in order, then fills in defaults.
func (c decoders) steps(w, r *Schema, t reflect.Type) (steps []step, err error) {
	var paired []*goField
	if !isObject(t) {
		paired, err = pair(r, t)
		if err != nil {
			return nil, err
		}
	}
	into := func(i int, from *Schema) decodeFunc {
		field := r.Fields[i]
		if !isObject(t) {
			return intoField(paired[i].Index, c.compile(from, field.Schema, paired[i].Type))
		}
		key := reflect.ValueOf(field.Name)
		return viaNew(anyType, c.compile(from, field.Schema, anyType), func(v, fresh reflect.Value) { v.SetMapIndex(key, fresh.Elem()) })
	}
	for _, field := range w.Fields {
		steps = append(steps, step{field.Name, func(in *reader, _ reflect.Value) error { return in.skip(field.Schema) }})
	}
	for i, from := range sources(w, r) {
		field := r.Fields[i]
		if from >= 0 {
			steps[from] = step{field.Name, into(i, w.Fields[from].Schema)}
			continue
		}
		if !field.HasDefault {
			return nil, noDefault(field)
		}
		data, err := field.defaultBytes()
		if err != nil {
			return nil, inField(field.Name, err)
		}
		decode := into(i, field.Schema)
		steps = append(steps, step{field.Name, func(_ *reader, v reflect.Value) error {
			in := newReader(data)
			return decode(&in, v)
		}})
	}
	return steps, nil
}

func (c decoders) array(w, r *Schema, t reflect.Type) decodeFunc {
	item := c.compile(w.Elem, r.Elem, t.Elem())
	return func(in *reader, v reflect.Value) error {
		return in.blocks(w, func(n int) error {
			start := v.Len()
			v.Grow(n)
			v.SetLen(start + n)
			for i := range n {
				if err := item(in, v.Index(start+i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// stringMap makes even an empty map, so that an aggregator can add to it.
func (c decoders) stringMap(w, r *Schema, t reflect.Type) decodeFunc {
	item := c.compile(w.Elem, r.Elem, t.Elem())
	return func(in *reader, v reflect.Value) error {
		v.Set(reflect.MakeMap(t))
		return in.blocks(w, func(n int) error {
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for range n {
				text, err := in.text()
				if err != nil {
					return err
				}
				key.SetString(text)
				value.SetZero()
				if err := item(in, value); err != nil {
					return err
				}
				v.SetMapIndex(key, value)
			}
			return nil
		})
	}
}

func enumDecoder(w, r *Schema) decodeFunc {
	symbols := slices.Clone(w.Symbols)
	for i, symbol := range symbols {
		if !slices.Contains(r.Symbols, symbol) {
			symbols[i] = r.DefaultSymbol
		}
	}
	return func(in *reader, v reflect.Value) error {
		i, err := in.index(w, len(symbols))
		if err != nil {
			return err
		}
		if symbols[i] == "" {
			return unknownSymbol(w.Symbols[i], r)
		}
		v.SetString(symbols[i])
		return nil
	}
}

func leafDecoder(w, r *Schema, t reflect.Type) decodeFunc {
	switch r.Kind {
	case Boolean:
		return func(in *reader, v reflect.Value) error {
			b, err := scalar[bool](in, booleanCodec, 1)
			v.SetBool(b)
			return err
		}
	case Int, Long:
		written := w.Kind
		if w.wide {
			written = Long
		}
		return func(in *reader, v reflect.Value) error {
			n, err := in.integer(written)
			if v.OverflowInt(n) {
				return fmt.Errorf("%d does not fit a %s on this platform: use int64", n, t)
			}
			v.SetInt(n)
			return err
		}
	case Float, Double:
		return func(in *reader, v reflect.Value) error {
			f, err := readFloat(in, w.Kind, r.Kind)
			v.SetFloat(f)
			return err
		}
	case String:
		return func(in *reader, v reflect.Value) error {
			text, err := in.text()
			v.SetString(text)
			return err
		}
	}
	return func(in *reader, v reflect.Value) error {
		data, err := in.blob(w)
		if t.Kind() == reflect.Array {
			copy(v.Bytes(), data)
		} else {
			v.SetBytes(append([]byte{}, data...))
		}
		return err
	}
}

func readFloat(in *reader, w, r Kind) (float64, error) {
	switch w {
	case Float:
		f, err := scalar[float32](in, floatCodec, 4)
		return float64(f), err
	case Double:
		return scalar[float64](in, doubleCodec, 8)
	}
	n, err := in.integer(w)
	if r == Float { // By way of a float64 it would be rounded twice.
		return float64(float32(n)), err
	}
	return float64(n), err
}
